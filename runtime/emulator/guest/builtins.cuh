// What CUDA C++ has built in, for the host's compiler. No standard header is included, so that kernels build quickly.

#define KILN_EMULATOR
#define KILN_INLINE inline
#define KILN_UNROLL
#define KILN_NO_UNROLL
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __restrict__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define memcpy __builtin_memcpy

extern "C" {
__attribute__((visibility("default"))) const kiln_guest::Hooks* kiln_hooks;
}

// The marks that `instrument` puts in the kernel.
#define KILN_ENTER                \
  kiln_guest::Cursor kiln_cursor; \
  kiln_hooks->enter(&kiln_cursor);
#define KILN_AT(n) kiln_cursor.line = n;
#define KILN_TRIP(n) KILN_AT(n) if (++kiln_cursor.trips % kiln_guest::trips_per_tick == 0) kiln_hooks->tick();

// A register of a Vec. The library looks closer if it is out of range, or holds the mark that a wgmma leaves.
#define KILN_WORD(i)                                                                          \
  (*({                                                                                        \
    const unsigned kiln_at = (i);                                                             \
    if (kiln_at >= size || *(const unsigned*)(words + kiln_at) == kiln_guest::owned_register) \
      kiln_hooks->check_register(words + kiln_at, kiln_at, size);                             \
    words + kiln_at;                                                                          \
  }))

namespace kiln_guest {
template <class T>
struct Plain {
  typedef T type;
};
template <class T>
struct Plain<T&> {
  typedef T type;
};
template <int... I, class... Parameter>
void call(void (*kernel)(Parameter...), void* const* values) {
  kernel(*(typename Plain<Parameter>::type*)values[I]...);
}
template <class To, class From>
To bits_as(From x) {
  To result = {};
  memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
}  // namespace kiln_guest

struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};

// Threads take turns only at instructions and loop trips of the kernel, so plain updates are atomic.
template <class T>
T atomicAdd(T* cell, T x) {
  const T old = *cell;
  *cell = old + x;
  return old;
}
// The instruction takes subnormal numbers for zeros.
inline float atomicAdd(float* cell, float x) {
  const auto flushed = [](float y) { return __builtin_fabsf(y) < 0x1p-126f ? __builtin_copysignf(0, y) : y; };
  const float old = *cell;
  *cell = flushed(flushed(old) + flushed(x));
  return old;
}
template <class T>
T atomicMax(T* cell, T x) {
  const T old = *cell;
  *cell = x > old ? x : old;
  return old;
}
template <class T>
T atomicMin(T* cell, T x) {
  const T old = *cell;
  *cell = x < old ? x : old;
  return old;
}
template <class T>
T atomicAnd(T* cell, T x) {
  const T old = *cell;
  *cell = old & x;
  return old;
}
template <class T>
T atomicOr(T* cell, T x) {
  const T old = *cell;
  *cell = old | x;
  return old;
}
template <class T>
T atomicCAS(T* cell, T expected, T desired) {
  const T old = *cell;
  if (old == expected) *cell = desired;
  return old;
}

template <class T>
T __shfl_sync(unsigned, T x, int lane) {
  return kiln_guest::bits_as<T>(kiln_hooks->shuffle(kiln_guest::bits_as<unsigned long long>(x), lane));
}
template <class T>
T __shfl_xor_sync(unsigned all, T x, int mask) {
  return __shfl_sync(all, x, kiln_hooks->query(kiln_guest::Query::thread) ^ mask);
}
inline int __any_sync(unsigned all, int holds) {
  for (int mask = 1; mask < 32; mask *= 2) holds |= __shfl_xor_sync(all, holds, mask);
  return holds != 0;
}

// The C library's mathematics, and the commonest intrinsics, which `inline_cuda` may use too.
#define KILN_UNARY(name)           \
  extern "C" float name##f(float); \
  extern "C" double name(double);  \
  inline float name(float x) { return name##f(x); }
#define KILN_BINARY(name)                 \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double); \
  inline float name(float x, float y) { return name##f(x, y); }
KILN_UNARY(acos)
KILN_UNARY(acosh)
KILN_UNARY(asin)
KILN_UNARY(asinh)
KILN_UNARY(atan)
KILN_UNARY(atanh)
KILN_UNARY(cbrt)
KILN_UNARY(ceil)
KILN_UNARY(cos)
KILN_UNARY(cosh)
KILN_UNARY(erf)
KILN_UNARY(erfc)
KILN_UNARY(exp)
KILN_UNARY(exp10)
KILN_UNARY(exp2)
KILN_UNARY(expm1)
KILN_UNARY(fabs)
KILN_UNARY(floor)
KILN_UNARY(lgamma)
KILN_UNARY(log)
KILN_UNARY(log10)
KILN_UNARY(log1p)
KILN_UNARY(log2)
KILN_UNARY(nearbyint)
KILN_UNARY(rint)
KILN_UNARY(round)
KILN_UNARY(sin)
KILN_UNARY(sinh)
KILN_UNARY(sqrt)
KILN_UNARY(tan)
KILN_UNARY(tanh)
KILN_UNARY(tgamma)
KILN_UNARY(trunc)
KILN_BINARY(atan2)
KILN_BINARY(copysign)
KILN_BINARY(fdim)
KILN_BINARY(fmod)
KILN_BINARY(hypot)
KILN_BINARY(nextafter)
KILN_BINARY(pow)
KILN_BINARY(remainder)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
extern "C" float ldexpf(float, int);
extern "C" double ldexp(double, int);

// As on a GPU, these ignore any NaN and put -0 below +0.
#define KILN_EXTREMES(T, least, most)                                                              \
  inline T least(T a, T b) { return b != b || a < b || (a == b && __builtin_signbit(a)) ? a : b; } \
  inline T most(T a, T b) { return b != b || a > b || (a == b && __builtin_signbit(b)) ? a : b; }
KILN_EXTREMES(float, fminf, fmaxf)
KILN_EXTREMES(double, fmin, fmax)
template <class A, class B>
auto min(A a, B b) {
  return b != b || a < b ? a : b;
}
template <class A, class B>
auto max(A a, B b) {
  return b != b || a > b ? a : b;
}
template <class T>
T abs(T x) {
  return x < 0 ? -x : x;
}
template <class T>
bool isnan(T x) {
  return x != x;
}
template <class T>
bool isinf(T x) {
  return __builtin_isinf(x);
}
template <class T>
bool isfinite(T x) {
  return __builtin_isfinite(x);
}
inline float rsqrtf(float x) { return 1 / sqrt(double(x)); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __powf powf
#define __fmaf_rn fmaf
#define __fsqrt_rn sqrtf
#define __frsqrt_rn rsqrtf
#define __fdiv_rn __fdividef
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define __float_as_int kiln_guest::bits_as<int, float>
#define __float_as_uint kiln_guest::bits_as<unsigned, float>
#define __int_as_float kiln_guest::bits_as<float, int>
#define __uint_as_float kiln_guest::bits_as<float, unsigned>
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
inline int __float2int_rz(float x) {
  return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : x < -0x1p31f ? ~0x7fffffff : int(x);
}
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline unsigned __float2uint_rz(float x) { return x >= 0x1p32f ? ~0u : x > 0 ? unsigned(x) : 0; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __brev(unsigned x) {
  unsigned result = 0;
  for (int i = 0; i < 32; ++i) result |= (x >> i & 1) << (31 - i);
  return result;
}
#define __byte_perm(low, high, places) permute_bytes(low, high, (places) & 0x7777)
