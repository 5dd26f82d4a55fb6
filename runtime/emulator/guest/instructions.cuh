// The functions of compiler/prelude/cuda/hardware, for the emulator. The rest of the prelude runs as it is printed.

typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
template <class T, int N>
struct Vec;
struct TensorMap;
enum class MemoryUse;

namespace kiln_guest {
template <class T>
constexpr int width = Vec<T, 1>::width;
template <class T>
constexpr int width<const T> = width<T>;
}  // namespace kiln_guest

#define KILN_SIMPLE(name, ...) kiln_hooks->simple(kiln_guest::Simple::name, __VA_ARGS__)
#define KILN_TAKES_NONE(name) \
  inline void name() { KILN_SIMPLE(name, 0, 0); }
#define KILN_TAKES_ONE(name) \
  inline void name(int a) { KILN_SIMPLE(name, a, 0); }
#define KILN_TAKES_TWO(name) \
  inline void name(int a, int b) { KILN_SIMPLE(name, a, b); }
#define KILN_TAKES_CONSTANT(name) \
  template <int N>                \
  void name() {                   \
    KILN_SIMPLE(name, N, 0);      \
  }

// Threads.
inline i32 thread_index() { return kiln_hooks->query(kiln_guest::Query::thread); }
inline i32 warp_index() { return kiln_hooks->shuffle(thread_index() / 32, 0); }
inline i32 block_index() { return kiln_hooks->query(kiln_guest::Query::block); }
inline i32 block_count() { return kiln_hooks->query(kiln_guest::Query::blocks); }
inline i32 cluster_rank() { return kiln_hooks->query(kiln_guest::Query::rank); }
inline bool elect_one() { return kiln_hooks->shuffle(thread_index(), 0) == u64(thread_index()); }
KILN_TAKES_NONE(sync_warp)
KILN_TAKES_NONE(sync_block)
KILN_TAKES_NONE(sync_cluster)
inline void sync_cluster_memory() { sync_cluster(); }
KILN_TAKES_TWO(sync_threads)
inline bool any_thread(int id, int threads, bool vote) { return kiln_hooks->any_thread(id, threads, vote); }
KILN_TAKES_TWO(arrive_threads)
KILN_TAKES_CONSTANT(grow_registers)
KILN_TAKES_CONSTANT(shrink_registers)
KILN_TAKES_NONE(wait_for_earlier_grids)
inline void hold_loads() {}
inline void let_later_grids_start() {}  // Grids run one after another,
inline void fence_device() {}           // and so do clusters.
inline u64 add_and_acquire(u64* cell, u64 x) { return atomicAdd(cell, x); }
inline u64 swap_and_acquire(u64* cell, u64 expected, u64 x) { return atomicCAS(cell, expected, x); }
template <class... Values>
void print(const char* format, Values... values) {
  kiln_hooks->print(format, values...);
}
inline void fail(const char* text) { kiln_hooks->fail(text); }
inline void check_range(const char* text, i64 x, i64 low, i64 high, char* = nullptr) {
  if (x < low || x > high) kiln_hooks->fail_range(text, x, low, high);
}
#define check_range_quietly check_range

// Memory.
inline i32 shared_origin() { return 0; }
inline i64 as_a_whole(i64 offset) { return offset; }
inline u32 shared_address(i32 offset) { return kiln_guest::shared_base + offset; }
template <MemoryUse use, int bits>
char* shared_bytes(i32 offset, int high = 0) {
  return kiln_hooks->shared_bytes(int(use), offset, high, bits);
}
template <int bits>
const char* cluster_bytes(i32 offset, int rank) {
  return kiln_hooks->cluster_bytes(offset, rank, bits);
}
template <MemoryUse use, int N, class T>
char* global_bytes(const T* base, i64 offset) {
  return kiln_hooks->global_bytes(int(use), base, offset, kiln_guest::width<T>, N);
}
// A read of it all shows any write that the block has not ordered before this.
template <class T>
void publish(const T* base, i64 first, i32 count) {
  for (i32 i = 0; i < count; i += 16 / sizeof(T)) global_bytes<MemoryUse(0), 16 / sizeof(T)>(base, first + i);
}
template <class T>
T* pointer_at(i64 address) {
  kiln_hooks->pointer_at((T*)address);
  return (T*)address;
}
template <class T, int count, bool transposed>
auto load_matrices(i32 offset) {
  Vec<T, count * 32 / kiln_guest::width<T>> x;
  kiln_hooks->move_matrices(false, transposed, count, offset, x.words);
  return x;
}
template <bool transposed, class T, int N>
void store_matrices(i32 offset, Vec<T, N> x) {
  kiln_hooks->move_matrices(true, transposed, N * x.width / 32, offset, x.words);
}

// Asynchronous copies and their barriers.
template <int bytes, class T>
void copy_async(i32 offset, const T* base, i64 element, int valid_bytes) {
  kiln_hooks->copy_async(bytes, offset, base, element, kiln_guest::width<T>, valid_bytes);
}
KILN_TAKES_NONE(commit_copies)
KILN_TAKES_CONSTANT(wait_copies)
KILN_TAKES_ONE(arrive_after_copies)
KILN_TAKES_TWO(init_barrier)
KILN_TAKES_NONE(fence_barrier_init)
KILN_TAKES_ONE(arrive)
KILN_TAKES_TWO(arrive_in_cluster)
KILN_TAKES_TWO(arrive_expecting)
KILN_TAKES_TWO(expect_bytes)
KILN_TAKES_TWO(may_stay_unwritten)
KILN_TAKES_TWO(wait_barrier)
KILN_TAKES_NONE(fence_async_shared)
KILN_TAKES_NONE(fence_async)
template <class Values>
void send_to_rank(i32 offset, Values x, i32 barrier, int rank) {
  kiln_hooks->send_to_rank(offset, barrier, rank, (const char*)&x, sizeof x);
}
inline void prefetch_map(const TensorMap& map) { kiln_hooks->prefetch_map(&map); }
using Source = const TensorMap&;
inline Source streamed(const TensorMap& map, bool) { return map; }
template <class... Index>
void tma_load(i32 offset, const TensorMap& map, i32 barrier, Index... index) {
  const i32 coordinates[] = {i32(index)...};
  kiln_hooks->tma_load(offset, &map, barrier, -1, coordinates, sizeof...(index));
}
template <class... Index>
void tma_multicast(i32 offset, const TensorMap& map, i32 barrier, u16 mask, Index... index) {
  const i32 coordinates[] = {i32(index)...};
  kiln_hooks->tma_load(offset, &map, barrier, mask, coordinates, sizeof...(index));
}
template <class... Index>
void tma_prefetch(const TensorMap& map, Index... index) {
  const i32 coordinates[] = {i32(index)...};
  kiln_hooks->tma_prefetch(&map, coordinates, sizeof...(index));
}
template <bool adds = false, class... Index>
void tma_store(i32 offset, const TensorMap& map, Index... index) {
  const i32 coordinates[] = {i32(index)...};
  kiln_hooks->tma_store(offset, &map, adds, coordinates, sizeof...(index));
}
KILN_TAKES_NONE(commit_stores)
KILN_TAKES_CONSTANT(wait_store_reads)
KILN_TAKES_CONSTANT(wait_stores)

// Tensor cores.
template <class A, class B, class D>
void emulate_mma(const char* spelling, const A& a, const B& b, D& d, u32 meta = 0, int selector = 0) {
  kiln_guest::MatrixOperands operands = {spelling, &d, &a, &b, sizeof(d), sizeof(a), sizeof(b), meta, selector};
  kiln_hooks->mma(&operands);
}
template <class D>
void emulate_wgmma(const char* spelling, bool a_mn_major, bool b_mn_major, int selector, D& d, int at, u64 a, u64 b,
                   bool accumulate, u32 meta = 0) {
  kiln_guest::MatrixOperands operands = {
      spelling, d.words + at, nullptr,    nullptr,   at < 0 ? 0 : 4 * (d.size - at), 0, 0, meta, selector, a,
      b,        a_mn_major,   b_mn_major, accumulate};
  kiln_hooks->wgmma(&operands);
}
template <class D, class T, int N>
void emulate_wgmma(const char* spelling, bool a_mn_major, bool b_mn_major, int selector, D& d, int at,
                   const Vec<T, N>& a, int a_at, u64 b, bool accumulate, u32 meta = 0) {
  const int a_bytes = a_at < 0 || a_at % a.per_word ? 0 : 4 * (a.size - a_at / a.per_word);
  kiln_guest::MatrixOperands operands = {spelling,
                                         d.words + at,
                                         a.words + a_at / a.per_word,
                                         nullptr,
                                         at < 0 ? 0 : 4 * (d.size - at),
                                         a_bytes,
                                         0,
                                         meta,
                                         selector,
                                         0,
                                         b,
                                         a_mn_major,
                                         b_mn_major,
                                         accumulate};
  kiln_hooks->wgmma(&operands);
}
KILN_TAKES_NONE(wgmma_fence)
KILN_TAKES_NONE(wgmma_commit)
KILN_TAKES_CONSTANT(wgmma_wait)
template <class T, int N>
void pin(Vec<T, N>&) {}

// Arithmetic.
inline u32 permute_bytes(u32 low, u32 high, u32 places) {
  const u64 bytes = u64(high) << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i, places >>= 4) {
    const u32 byte = bytes >> 8 * (places & 7) & 255;
    result |= (places & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return result;
}
inline u32 and_xor(u32 a, u32 b, u32 c) { return (a & b) ^ c; }
inline u16 high_half(u32 x) { return x >> 16; }
inline u32 join_halves(u16 low, u16 high) { return low | u32(high) << 16; }

#define KILN_ENCODE(type, x) kiln_hooks->encode(kiln_guest::Narrow::type, x)
#define KILN_DECODE(type, x) kiln_hooks->decode(kiln_guest::Narrow::type, x)
#define KILN_FMA(type, shift) \
  KILN_ENCODE(type,           \
              double(KILN_DECODE(type, a >> shift)) * KILN_DECODE(type, b >> shift) + KILN_DECODE(type, c >> shift))
inline u32 fma_f16x2(u32 a, u32 b, u32 c) {
  return KILN_FMA(f16, 0)
  | KILN_FMA(f16, 16)
  << 16;
}
inline float f16_to_f32(u16 x) { return KILN_DECODE(f16, x); }
inline u16 f32_to_f16(float x) { return KILN_ENCODE(f16, x); }
#if KILN_VERSION >= 80
inline u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  return KILN_FMA(bf16, 0)
  | KILN_FMA(bf16, 16)
  << 16;
}
inline u16 f32_to_bf16(float x) { return KILN_ENCODE(bf16, x); }
inline u32 f32_to_f16x2(float low, float high) {
  return KILN_ENCODE(f16, low)
  | KILN_ENCODE(f16, high)
  << 16;
}
inline u32 f32_to_bf16x2(float low, float high) {
  return KILN_ENCODE(bf16, low)
  | KILN_ENCODE(bf16, high)
  << 16;
}
#endif
#if KILN_VERSION >= 89
inline u16 f32_to_e4m3x2(float low, float high) {
  return KILN_ENCODE(e4m3, low)
  | KILN_ENCODE(e4m3, high)
  << 8;
}
inline u16 f32_to_e5m2x2(float low, float high) {
  return KILN_ENCODE(e5m2, low)
  | KILN_ENCODE(e5m2, high)
  << 8;
}
inline u32 e4m3x2_to_f16x2(u16 x) { return f32_to_f16x2(KILN_DECODE(e4m3, x), KILN_DECODE(e4m3, x >> 8)); }
#endif

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }
inline float fast_tanh(float x) { return tanhf(x); }
inline float fast_divide(float a, float b) { return a / b; }

namespace kiln_guest {
template <class A, class B>
struct Quotient {
  typedef decltype(A() / B(1)) type;
};
template <class A>
struct Quotient<A, A> {
  typedef A type;
};
}  // namespace kiln_guest

// The host would trap on a divisor of zero, and on the least integer over -1.
template <class A, class B>
typename kiln_guest::Quotient<A, B>::type quotient(A a, B b) {
  return b == 0 ? -1 : b < 0 && b == B(-1) ? 0 - u64(a) : a / b;
}
template <class A, class B>
typename kiln_guest::Quotient<A, B>::type remainder_of(A a, B b) {
  return b == 0 ? -1 : b < 0 && b == B(-1) ? 0 : a % b;
}
