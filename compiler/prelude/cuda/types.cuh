// Element types, and vectors of them in registers.

// @always
#ifndef KILN_EMULATOR
#define KILN_INLINE __device__ __forceinline__
#define KILN_WORD(i) words[i]  // The emulator checks each use of a register.
#define KILN_UNROLL _Pragma("unroll")
#define KILN_NO_UNROLL _Pragma("unroll 1")
#endif

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr int bits_of = 8 * sizeof(T);

// @provides f16
struct f16 { u16 bits; };
template <> constexpr bool is_float<f16> = true;

// @provides bf16
struct bf16 { u16 bits; };
template <> constexpr bool is_float<bf16> = true;

// @provides e4m3
struct e4m3 { u8 bits; };
template <> constexpr bool is_float<e4m3> = true;

// @provides e5m2
struct e5m2 { u8 bits; };
template <> constexpr bool is_float<e5m2> = true;

// @provides e8m0
struct e8m0 { u8 bits; };
template <> constexpr bool is_float<e8m0> = true;

// @provides e2m1
struct e2m1 { u8 bits; };
template <> constexpr bool is_float<e2m1> = true;
template <> constexpr int bits_of<e2m1> = 4;

// @provides i4
struct i4 { u8 bits; };
template <> constexpr int bits_of<i4> = 4;

// @provides u4
struct u4 { u8 bits; };
template <> constexpr int bits_of<u4> = 4;

// @provides Choose
template <bool first, class A, class B> struct Choose { typedef A type; };
template <class A, class B> struct Choose<false, A, B> { typedef B type; };

// @always
// N elements in registers. Narrow ones share 32-bit words, the first lowest; spare bits of the last word mean nothing.
template <class T, int N> struct Vec {
  enum : int { width = bits_of<T>, per_word = width < 32 ? 32 / width : 1, size = (N - 1) / per_word + 1 };
  typename Choose<(width < 32), u32, T>::type words[size];

  KILN_INLINE T operator[](int i) const {
    if constexpr (width >= 32) return KILN_WORD(i);
    else if constexpr (__is_class(T)) return T{decltype(T::bits)(get_bits<width>(i))};
    else return T(get_bits<width>(i));
  }
  KILN_INLINE void set(int i, T x) {
    if constexpr (width >= 32) KILN_WORD(i) = x;
    else if constexpr (__is_class(T)) set_bits<width>(i, x.bits);
    else set_bits<width>(i, x);
  }
  template <int M> KILN_INLINE Vec<T, M> part(int start) const {
    Vec<T, M> x;
    if constexpr (M < per_word) {
      x.words[0] = get_bits<M * width>(start);
    } else {
#pragma unroll
      for (int i = 0; i < x.size; ++i) x.words[i] = KILN_WORD(start / per_word + i);
    }
    return x;
  }
  template <int M> KILN_INLINE void set_part(int start, const Vec<T, M>& x) {
    if constexpr (M < per_word) {
      set_bits<M * width>(start, x.words[0]);
    } else {
#pragma unroll
      for (int i = 0; i < x.size; ++i) KILN_WORD(start / per_word + i) = x.words[i];
    }
  }
  KILN_INLINE void fill(T x) {
#pragma unroll
    for (int i = 0; i < N; ++i) set(i, x);
  }
  template <int count> KILN_INLINE u32 get_bits(int i) const {
    return KILN_WORD(i / per_word) >> i % per_word * width & ((1u << count) - 1);
  }
  template <int count> KILN_INLINE void set_bits(int i, u32 x) {
    const u32 shift = i % per_word * width, mask = ((1u << count) - 1) << shift;
    u32& word = KILN_WORD(i / per_word);
    word = (word & ~mask) | (x << shift & mask);
  }
};

// @provides splat
template <int N, class T> KILN_INLINE Vec<T, N> splat(T x) {
  Vec<T, N> result = {};
  result.fill(x);
  return result;
}

// @provides bitcast
template <class To, class From> KILN_INLINE To bitcast(const From& x) {
  To result = {};
  memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

// @provides infinity
#define infinity __int_as_float(0x7f800000)

// @provides KILN_NAN
#define KILN_NAN __int_as_float(0x7fc00000)

// @provides TensorMap
struct alignas(64) TensorMap { u64 opaque[16]; };

// @provides KILN_MAP
#define KILN_MAP const __grid_constant__ TensorMap

// @provides Table
template <class T, int N> struct alignas(16) Table { T data[bits_of<T> == 4 ? (N + 1) / 2 : N]; };

// @provides MemoryUse
enum class MemoryUse { read, write, update };
