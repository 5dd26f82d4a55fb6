// Conversions of scalars. A narrow type has `decoded`, which is exact, and a narrow float has `encoded`.

// @provides f32_to_bf16 if before80
KILN_INLINE u16 f32_to_bf16(f32 x) {
  const u32 bits = bitcast<u32>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// @provides f32_to_small
// Rounds to nearest even and saturates, for a float with E bits of exponent and M of mantissa.
template <int E, int M, u32 largest, u32 not_a_number> KILN_INLINE u8 f32_to_small(f32 x) {
  constexpr u32 bias = (1 << (E - 1)) - 1, dropped = 23 - M;
  const u32 bits = bitcast<u32>(x), size = bits & 0x7fffffff;
  // The last place of `big` is the least subnormal, so adding it does the rounding.
  const u32 big = (128 - bias + dropped) << 23;
  const u32 subnormal = bitcast<u32>(bitcast<f32>(size) + bitcast<f32>(big)) - big;
  const u32 normal = (size - ((127 - bias) << 23) + (1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
  const u32 code = size < (128 - bias) << 23 ? subnormal : normal < largest ? normal : largest;
  return x != x ? not_a_number : code | bits >> 31 << (E + M);
}

// @provides e4m3x2_to_f16x2 if before89
KILN_INLINE u32 e4m3x2_to_f16x2(u16 x) {
  const u32 spread = permute_bytes(x, 0, 0x1404), size = (spread & 0x7f007f00) >> 1;
  const u32 not_a_number = (size + 0x00800080) & 0x40004000;  // only the code 0x7f carries this far
  return fma_f16x2((spread & 0x80008000) | size | not_a_number, 0x5c005c00, 0x80008000);  // times 256
}

// @provides decoded if f16
KILN_INLINE f32 decoded(f16 x) { return f16_to_f32(x.bits); }

// @provides encoded if f16
KILN_INLINE f16 encoded(f32 x, f16) { return {f32_to_f16(x)}; }

// @provides decoded if bf16
KILN_INLINE f32 decoded(bf16 x) { return bitcast<f32>(u32(x.bits) << 16); }

// @provides encoded if bf16
KILN_INLINE bf16 encoded(f32 x, bf16) { return {f32_to_bf16(x)}; }

// @provides decoded if e4m3
KILN_INLINE f32 decoded(e4m3 x) { return f16_to_f32(e4m3x2_to_f16x2(x.bits)); }

// @provides encoded if e4m3 from89
KILN_INLINE e4m3 encoded(f32 x, e4m3) { return {u8(f32_to_e4m3x2(x, 0))}; }

// @provides encoded if e4m3 before89
KILN_INLINE e4m3 encoded(f32 x, e4m3) { return {f32_to_small<4, 3, 0x7e, 0x7f>(x)}; }

// @provides decoded if e5m2
KILN_INLINE f32 decoded(e5m2 x) { return f16_to_f32(x.bits << 8); }

// @provides encoded if e5m2 from89
KILN_INLINE e5m2 encoded(f32 x, e5m2) { return {u8(f32_to_e5m2x2(x, 0))}; }

// @provides encoded if e5m2 before89
KILN_INLINE e5m2 encoded(f32 x, e5m2) { return {f32_to_small<5, 2, 0x7b, 0x7f>(x)}; }

// @provides decoded if e2m1
KILN_INLINE f32 decoded(e2m1 x) { return f16_to_f32((x.bits & 8) << 12 | (x.bits & 7) << 9) * 16384; }

// @provides encoded if e2m1
KILN_INLINE e2m1 encoded(f32 x, e2m1) { return {f32_to_small<2, 1, 7, 7>(x)}; }

// @provides decoded if e8m0
KILN_INLINE f32 decoded(e8m0 x) { return bitcast<f32>(u32(x.bits) << 23 | (u8(x.bits + 1) < 2 ? 0x400000 : 0)); }

// @provides encoded if e8m0
// The power of two nearest to the magnitude; halfway goes up.
KILN_INLINE e8m0 encoded(f32 x, e8m0) {
  const i32 bits = bitcast<i32>(x) & 0x7fffffff;
  return {u8(x != x ? 255 : bits < 0x600000 ? 0 : bits >= 0x7f000000 ? 254 : (bits + 0x400000) >> 23)};
}

// @provides decoded if i4
KILN_INLINE i8 decoded(i4 x) { return ((x.bits & 15) ^ 8) - 8; }

// @provides decoded if u4
KILN_INLINE u8 decoded(u4 x) { return x.bits & 15; }

// @provides round_to_odd
// An f32 that any narrower float rounds as it would round x itself: whatever is lost sets the lowest bit kept.
template <class T> KILN_INLINE f32 round_to_odd(T x) {
  if constexpr (is_same<T, f64>) {
    const f32 near = f32(x);
    return near == x || x != x ? near : bitcast<f32>((bitcast<u32>(near) - (x < 0 ? near < x : near > x)) | 1);
  } else if constexpr (sizeof(T) == 8) {
    return round_to_odd(f64(x >> 53 == 0 || x >> 53 == T(-1) ? x : (x | ((x & 2047) + 2047)) & ~T(2047)));
  } else if constexpr (sizeof(T) == 4 && !is_float<T>) {
    return f32(x >> 24 == 0 || x >> 24 == T(-1) ? x : (x | ((x & 255) + 255)) & ~T(255));
  } else {
    return x;
  }
}

// @provides saturated
// Truncates to an integer of that many bits; NaN gives 0.
template <int bits, bool has_sign, class T> KILN_INLINE auto saturated(T x) {
  constexpr u64 most = ~0ull >> (64 - bits + has_sign);
  constexpr i64 least = has_sign ? ~most : 0;
  if constexpr (sizeof(T) == 8 || bits == 64) {
    return x != x ? 0 : x >= T(most) ? most : x <= T(least) ? u64(least) : has_sign ? u64(i64(x)) : u64(x);
  } else if constexpr (bits == 32 && !has_sign) {
    return __float2uint_rz(x);
  } else {
    const i32 whole = __float2int_rz(x);
    return whole < i32(least) ? i32(least) : whole > i32(most) ? i32(most) : whole;
  }
}

// @provides convert
template <class To, class From> KILN_INLINE To convert(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (__is_class(From)) return convert<To>(decoded(x));
  else if constexpr (is_float<To> && __is_class(To)) return encoded(round_to_odd(x), To{});
  else if constexpr (is_float<To> || is_same<To, bool>) return To(x);
  else if constexpr (is_float<From> && __is_class(To)) return {u8(saturated<4, is_same<decltype(decoded(To{})), i8>>(x) & 15)};
  else if constexpr (is_float<From>) return To(saturated<bits_of<To>, (To(-1) < To(1))>(x));
  else if constexpr (__is_class(To)) return {u8(x & 15)};
  else return To(x);
}

// @provides round_tf32
// To nearest, ties away from zero.
KILN_INLINE f32 round_tf32(f32 x) { return bitcast<f32>((x != x ? 0x7fffe000 : bitcast<u32>(x) + 0x1000) & ~0x1fff); }
template <int N> KILN_INLINE Vec<f32, N> round_tf32(Vec<f32, N> x) {
#pragma unroll
  for (int i = 0; i < N; ++i) x.set(i, round_tf32(x[i]));
  return x;
}
