// Addresses, and the memory instructions that C++ cannot say.

// @provides shared_memory
extern __shared__ __align__(1024) char shared_memory[];

// @provides shared_address
KILN_INLINE u32 shared_address(i32 offset) { return u32(__cvta_generic_to_shared(shared_memory)) + offset; }

// @provides shared_origin
// 0. Added to an offset, it keeps the compiler from working out shared memory's address again in each trip of a loop.
KILN_INLINE i32 shared_origin() { return __shfl_sync(~0u, shared_address(0), 0) - shared_address(0); }

// @provides as_a_whole
// `offset`. The compiler then keeps it out of a loop as one number, and does not mix its terms with those that change.
KILN_INLINE i64 as_a_whole(i64 offset) {
  asm("" : "+l"(offset));
  return offset;
}

// @provides may_stay_unwritten
// Tells the emulator that no result depends on the lines of these slots that no load writes.
KILN_INLINE void may_stay_unwritten(i32, i32) {}

// @provides shared_bytes
// Where an access of that many bits lies. Its use, its size and its nibble matter only to the emulator.
template <MemoryUse, int bits> KILN_INLINE char* shared_bytes(i32 offset, int = 0) { return shared_memory + offset; }

// @provides cluster_bytes
// The same in another block of the cluster, for a read.
template <int bits> KILN_INLINE const char* cluster_bytes(i32 offset, int rank) {
  u64 at;
  asm("mapa.u64 %0, %1, %2;" : "=l"(at) : "l"(shared_memory + offset), "r"(rank));
  return (const char*)at;
}

// @provides global_bytes
// Where an access of N elements lies. Its use and its size matter only to the emulator.
template <MemoryUse, int N, class T> KILN_INLINE char* global_bytes(const T* base, i64 offset) {
  return (char*)(base + (bits_of<T> == 4 ? offset >> 1 : offset));
}

// @provides pointer_at
template <class T> KILN_INLINE T* pointer_at(i64 address) { return (T*)__cvta_global_to_generic(address); }

// @provides load_matrices
template <class T, int count, bool transposed> KILN_INLINE Vec<T, count * 32 / bits_of<T>> load_matrices(i32 offset) {
  const u32 at = shared_address(offset);
  u32 r[count];
#define KILN_LOAD(form, ...) asm volatile("ldmatrix.sync.aligned.m8n8" form : __VA_ARGS__ : "r"(at) : "memory")
  if constexpr (count == 1 && transposed) KILN_LOAD(".x1.trans.shared.b16 {%0}, [%1];", "=r"(r[0]));
  else if constexpr (count == 1) KILN_LOAD(".x1.shared.b16 {%0}, [%1];", "=r"(r[0]));
  else if constexpr (count == 2 && transposed) KILN_LOAD(".x2.trans.shared.b16 {%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (count == 2) KILN_LOAD(".x2.shared.b16 {%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (transposed)
    KILN_LOAD(".x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  else KILN_LOAD(".x4.shared.b16 {%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
#undef KILN_LOAD
  return bitcast<Vec<T, count * 32 / bits_of<T>>>(r);
}

// @provides store_matrices
template <bool transposed, class T, int N> KILN_INLINE void store_matrices(i32 offset, const Vec<T, N>& x) {
  constexpr int count = N * bits_of<T> / 32;
  const u32 at = shared_address(offset);
  const Vec<u32, count> r = bitcast<Vec<u32, count>>(x);
#define KILN_STORE(form, ...) asm volatile("stmatrix.sync.aligned.m8n8" form :: "r"(at), __VA_ARGS__ : "memory")
  if constexpr (count == 1 && transposed) KILN_STORE(".x1.trans.shared.b16 [%0], {%1};", "r"(r[0]));
  else if constexpr (count == 1) KILN_STORE(".x1.shared.b16 [%0], {%1};", "r"(r[0]));
  else if constexpr (count == 2 && transposed) KILN_STORE(".x2.trans.shared.b16 [%0], {%1, %2};", "r"(r[0]), "r"(r[1]));
  else if constexpr (count == 2) KILN_STORE(".x2.shared.b16 [%0], {%1, %2};", "r"(r[0]), "r"(r[1]));
  else if constexpr (transposed)
    KILN_STORE(".x4.trans.shared.b16 [%0], {%1, %2, %3, %4};", "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
  else KILN_STORE(".x4.shared.b16 [%0], {%1, %2, %3, %4};", "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
#undef KILN_STORE
}

// @provides fetch_add if f16
KILN_INLINE f16 fetch_add(f16* cell, f16 x) {
  asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(x.bits) : "l"(cell) : "memory");
  return x;
}

// @provides fetch_add if bf16 from90
KILN_INLINE bf16 fetch_add(bf16* cell, bf16 x) {
  asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(x.bits) : "l"(cell) : "memory");
  return x;
}

// @provides add_vector if f32 from90
KILN_INLINE void add_vector(f32* cells, const Vec<f32, 2>& x) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(cells), "f"(x[0]), "f"(x[1]) : "memory");
}
KILN_INLINE void add_vector(f32* cells, const Vec<f32, 4>& x) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
               :: "l"(cells), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]) : "memory");
}

// @provides add_vector if f16
KILN_INLINE void add_vector(f16* cells, const Vec<f16, 2>& x) {
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" :: "l"(cells), "r"(x.words[0]) : "memory");
}

// @provides add_vector if f16 from90
KILN_INLINE void add_vector(f16* cells, const Vec<f16, 8>& x) {
  asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %3, %4};"
               :: "l"(cells), "r"(x.words[0]), "r"(x.words[1]), "r"(x.words[2]), "r"(x.words[3]) : "memory");
}

// @provides add_vector if bf16 from90
KILN_INLINE void add_vector(bf16* cells, const Vec<bf16, 2>& x) {
  asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" :: "l"(cells), "r"(x.words[0]) : "memory");
}
KILN_INLINE void add_vector(bf16* cells, const Vec<bf16, 8>& x) {
  asm volatile("red.global.add.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};"
               :: "l"(cells), "r"(x.words[0]), "r"(x.words[1]), "r"(x.words[2]), "r"(x.words[3]) : "memory");
}
