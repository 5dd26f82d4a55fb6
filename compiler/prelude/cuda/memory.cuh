// Loads, stores and atomics. Shared memory is addressed in bytes and global memory in elements.

// @provides Chunk
// What one instruction moves.
template <int bits> struct Chunk;
template <> struct Chunk<8> { typedef u8 type; };
template <> struct Chunk<16> { typedef u16 type; };
template <> struct Chunk<32> { typedef u32 type; };
template <> struct Chunk<64> { typedef uint2 type; };
template <> struct Chunk<128> { typedef uint4 type; };

// @provides read_vector
template <class T, int N> KILN_INLINE Vec<T, N> read_vector(const char* at) {
  const auto chunk = *(const typename Chunk<N * bits_of<T>>::type*)at;
  if constexpr (sizeof(chunk) < 4) return {{chunk}};
  else return bitcast<Vec<T, N>>(chunk);
}

// @provides write_vector
template <class T, int N> KILN_INLINE void write_vector(char* at, const Vec<T, N>& x) {
  typedef typename Chunk<N * bits_of<T>>::type Whole;
  *(Whole*)at = bitcast<Whole>(x.template part<N>(0));
}

// @provides write_nibble
// Other threads may be writing the rest of the word.
KILN_INLINE void write_nibble(char* at, int high, u32 bits) {
  const u32 byte = u64(at) & 3, shift = 8 * byte + 4 * high;
  atomicAnd((u32*)(at - byte), ~(15u << shift));
  atomicOr((u32*)(at - byte), (bits & 15) << shift);
}

// @provides load_global
template <class T> KILN_INLINE T load_global(const T* base, i64 offset, bool inside = true) {
  // NVRTC 13.0 may never finish if a struct is loaded under a condition through `pointer_at`.
  if constexpr (__is_class(T) && bits_of<T> > 4) return {load_global((const decltype(T::bits)*)base, offset, inside)};
  if (!inside) return T{};
  const char* at = global_bytes<MemoryUse::read, 1>(base, offset);
  if constexpr (bits_of<T> == 4) return {u8(*(const u8*)at >> 4 * (offset & 1) & 15)};
  else if constexpr (is_same<T, bool>) return *at != 0;
  else return *(const T*)at;
}
template <int N, class T> KILN_INLINE Vec<T, N> load_global(const T* base, i64 offset, bool inside = true) {
  Vec<T, N> x = {};
  if constexpr (N == 1) x.set(0, load_global(base, offset, inside));
  else if (inside) x = read_vector<T, N>(global_bytes<MemoryUse::read, N>(base, offset));
  return x;
}

// @provides stream_global
// Loads 16 bytes past L1, and has L2 fetch the rest of their line. The compiler may not delay the load.
template <int N, class T> KILN_INLINE Vec<T, N> stream_global(const T* base, i64 offset, bool inside = true) {
#ifdef KILN_EMULATOR
  return load_global<N>(base, offset, inside);
#else
  uint4 x = {};
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cg.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];}"
               : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w)
               : "l"(global_bytes<MemoryUse::read, N>(base, offset)), "r"(i32(inside)) : "memory");
  return bitcast<Vec<T, N>>(x);
#endif
}

// @provides store_global
template <class T> KILN_INLINE void store_global(T* base, i64 offset, typename Choose<true, T, T>::type x, bool inside = true) {
  if (!inside) return;
  char* at = global_bytes<MemoryUse::write, 1>(base, offset);
  if constexpr (bits_of<T> == 4) write_nibble(at, offset & 1, x.bits);
  else *(T*)at = x;
}
template <class T, int N> KILN_INLINE void store_global(T* base, i64 offset, const Vec<T, N>& x, bool inside = true) {
  if constexpr (N == 1) store_global(base, offset, x[0], inside);
  else if (inside) write_vector(global_bytes<MemoryUse::write, N>(base, offset), x);
}

// @provides address_of
template <class T> KILN_INLINE i64 address_of(const T* pointer) { return i64(pointer); }

// @provides load_shared
template <class T> KILN_INLINE T load_shared(i32 offset) {
  static_assert(bits_of<T> >= 8, "a 4-bit element needs load_nibble");
  return *(const T*)shared_bytes<MemoryUse::read, bits_of<T>>(offset);
}
template <class T, int N> KILN_INLINE Vec<T, N> load_shared(i32 offset) {
  return read_vector<T, N>(shared_bytes<MemoryUse::read, N * bits_of<T>>(offset));
}

// @provides load_from_rank
template <class T, int N> KILN_INLINE Vec<T, N> load_from_rank(i32 offset, int rank, bool inside) {
  return inside ? read_vector<T, N>(cluster_bytes<N * bits_of<T>>(offset, rank)) : Vec<T, N>{};
}

// @provides store_shared
template <class T> KILN_INLINE void store_shared(i32 offset, T x) {
  static_assert(bits_of<T> >= 8, "a 4-bit element needs store_nibble");
  *(T*)shared_bytes<MemoryUse::write, bits_of<T>>(offset) = x;
}
template <class T, int N> KILN_INLINE void store_shared(i32 offset, const Vec<T, N>& x) {
  write_vector(shared_bytes<MemoryUse::write, N * bits_of<T>>(offset), x);
}

// @provides load_nibble
template <class T> KILN_INLINE T load_nibble(i32 offset, int high) {
  return {u8(*(const u8*)shared_bytes<MemoryUse::read, 4>(offset, high) >> 4 * high & 15)};
}

// @provides store_nibble
template <class T> KILN_INLINE void store_nibble(i32 offset, int high, T x) {
  write_nibble(shared_bytes<MemoryUse::write, 4>(offset, high), high, x.bits);
}

// @provides anew_with
// `offset`, but seeming to change with `slot`, a multiple of 16. ptxas then computes its descriptors in each trip, and
// spills none of them.
KILN_INLINE i32 anew_with(i32 offset, i32 slot) { return offset | (slot & 15); }

// @provides matrix_descriptor
// How wgmma finds an operand in shared memory. A swizzle of 16 bytes is none.
KILN_INLINE i64 matrix_descriptor(i32 offset, int leading_bytes, int stride_bytes, int swizzle_bytes) {
  const u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  const u32 low = (shared_address(offset) & 0x3ffff) >> 4 | u32(leading_bytes >> 4) << 16;
  return low | u64(stride_bytes >> 4) << 32 | mode << 62;
}
