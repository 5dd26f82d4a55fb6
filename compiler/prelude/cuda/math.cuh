// Functions of scalars.

// @provides minimum
template <class T> KILN_INLINE T minimum(T a, T b) {
  if constexpr (is_same<T, f32>) return fminf(a, b);
  else if constexpr (is_same<T, f64>) return fmin(a, b);
  else if constexpr (is_float<T>) return encoded(fminf(decoded(a), decoded(b)), a);
  else if constexpr (__is_class(T)) return decoded(b) < decoded(a) ? b : a;
  else return b < a ? b : a;
}

// @provides maximum
template <class T> KILN_INLINE T maximum(T a, T b) {
  if constexpr (is_same<T, f32>) return fmaxf(a, b);
  else if constexpr (is_same<T, f64>) return fmax(a, b);
  else if constexpr (is_float<T>) return encoded(fmaxf(decoded(a), decoded(b)), a);
  else if constexpr (__is_class(T)) return decoded(b) > decoded(a) ? b : a;
  else return b > a ? b : a;
}

// @provides absolute
template <class T> KILN_INLINE T absolute(T x) {
  if constexpr (is_same<T, f32>) return fabsf(x);
  else if constexpr (is_same<T, f64>) return fabs(x);
  else if constexpr (is_float<T>) return {decltype(x.bits)(x.bits & ((1 << (bits_of<T> - 1)) - 1))};
  else if constexpr (__is_class(T)) return {u8(absolute(decoded(x)) & 15)};
  else return x < T(1) ? T(0 - u64(x)) : x;
}

// @provides floor_div
template <class A, class B> KILN_INLINE auto floor_div(A a, B b) {
  const auto rest = remainder_of(a, b);
  return decltype(rest)(quotient(a, b) - (b > 0 ? rest < 0 : rest > 0));
}

// @provides ceil_div
template <class A, class B> KILN_INLINE auto ceil_div(A a, B b) {
  const auto rest = remainder_of(a, b);
  return decltype(rest)(quotient(a, b) + (b > 0 ? rest > 0 : rest < 0));
}

// @provides advance
// The index of a loop's next trip, or its end where that would be passed, perhaps by overflowing.
template <class T> KILN_INLINE T advance(T index, T step, T end) {
  typedef typename Choose<sizeof(T) == 8, u64, u32>::type Distance;
  return Distance(end) - Distance(index) > Distance(step) ? index + step : end;
}

// @provides multiply
// Unlike `*`, it is never fused with a sum, whatever the compiler's options.
KILN_INLINE f32 multiply(f32 a, f32 b) { return __fmul_rn(a, b); }

// @provides multiply if f64
KILN_INLINE f64 multiply(f64 a, f64 b) { return __dmul_rn(a, b); }

// @provides divide if fast
KILN_INLINE f32 divide(f32 a, f32 b) { return fast_divide(a, b); }

// @provides divide if precise
KILN_INLINE f32 divide(f32 a, f32 b) { return a / b; }

// @provides divide if f64
KILN_INLINE f64 divide(f64 a, f64 b) { return a / b; }

// @provides math_exp if fast
KILN_INLINE f32 math_exp(f32 x) { return fast_exp2(x * 1.44269504f); }

// @provides math_exp if precise
KILN_INLINE f32 math_exp(f32 x) { return expf(x); }

// @provides math_exp if f64
KILN_INLINE f64 math_exp(f64 x) { return exp(x); }

// @provides math_exp2 if fast
KILN_INLINE f32 math_exp2(f32 x) { return fast_exp2(x); }

// @provides math_exp2 if precise
KILN_INLINE f32 math_exp2(f32 x) { return exp2f(x); }

// @provides math_exp2 if f64
KILN_INLINE f64 math_exp2(f64 x) { return exp2(x); }

// @provides math_log
KILN_INLINE f32 math_log(f32 x) { return logf(x); }

// @provides math_log if f64
KILN_INLINE f64 math_log(f64 x) { return log(x); }

// @provides math_log2
KILN_INLINE f32 math_log2(f32 x) { return log2f(x); }

// @provides math_log2 if f64
KILN_INLINE f64 math_log2(f64 x) { return log2(x); }

// @provides math_sqrt
KILN_INLINE f32 math_sqrt(f32 x) { return sqrtf(x); }

// @provides math_sqrt if f64
KILN_INLINE f64 math_sqrt(f64 x) { return sqrt(x); }

// @provides math_rsqrt if fast
KILN_INLINE f32 math_rsqrt(f32 x) { return rsqrtf(x); }

// @provides math_rsqrt if precise
KILN_INLINE f32 math_rsqrt(f32 x) { return 1 / sqrtf(x); }

// @provides math_rsqrt if f64
KILN_INLINE f64 math_rsqrt(f64 x) { return 1 / sqrt(x); }

// @provides math_tanh
KILN_INLINE f32 math_tanh(f32 x) { return tanhf(x); }

// @provides math_tanh if f64
KILN_INLINE f64 math_tanh(f64 x) { return tanh(x); }

// @provides math_erf
KILN_INLINE f32 math_erf(f32 x) { return erff(x); }

// @provides math_erf if f64
KILN_INLINE f64 math_erf(f64 x) { return erf(x); }

// @provides math_sin
KILN_INLINE f32 math_sin(f32 x) { return sinf(x); }

// @provides math_sin if f64
KILN_INLINE f64 math_sin(f64 x) { return sin(x); }

// @provides math_cos
KILN_INLINE f32 math_cos(f32 x) { return cosf(x); }

// @provides math_cos if f64
KILN_INLINE f64 math_cos(f64 x) { return cos(x); }

// @provides math_floor
KILN_INLINE f32 math_floor(f32 x) { return floorf(x); }

// @provides math_floor if f64
KILN_INLINE f64 math_floor(f64 x) { return floor(x); }

// @provides math_round
KILN_INLINE f32 math_round(f32 x) { return roundf(x); }

// @provides math_round if f64
KILN_INLINE f64 math_round(f64 x) { return round(x); }

// @provides math_rint
KILN_INLINE f32 math_rint(f32 x) { return rintf(x); }

// @provides math_rint if f64
KILN_INLINE f64 math_rint(f64 x) { return rint(x); }

// @provides math_fmod
KILN_INLINE f32 math_fmod(f32 x, f32 y) { return fmodf(x, y); }

// @provides math_fmod if f64
KILN_INLINE f64 math_fmod(f64 x, f64 y) { return fmod(x, y); }

// @provides math_pow
KILN_INLINE f32 math_pow(f32 x, f32 y) { return powf(x, y); }

// @provides math_pow if f64
KILN_INLINE f64 math_pow(f64 x, f64 y) { return pow(x, y); }

// @provides math_fma
KILN_INLINE f32 math_fma(f32 x, f32 y, f32 z) { return fmaf(x, y, z); }

// @provides math_fma if f64
KILN_INLINE f64 math_fma(f64 x, f64 y, f64 z) { return fma(x, y, z); }

// @provides shuffle
template <class T> KILN_INLINE T shuffle(T x, int lane) {
  return bitcast<T>(__shfl_sync(~0u, bitcast<typename Choose<sizeof(T) == 8, u64, u32>::type>(x), lane));
}

// @provides any_lane
KILN_INLINE bool any_lane(bool holds) { return __any_sync(~0u, holds); }

// @provides shuffle_xor
template <class T> KILN_INLINE T shuffle_xor(T x, int mask) {
  return bitcast<T>(__shfl_xor_sync(~0u, bitcast<typename Choose<sizeof(T) == 8, u64, u32>::type>(x), mask));
}
