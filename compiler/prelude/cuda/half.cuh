// Arithmetic on f16 and bf16. Each operator rounds once.

// @provides fma_pair if f16
KILN_INLINE u32 fma_pair(u32 a, u32 b, u32 c, f16) { return fma_f16x2(a, b, c); }

// @provides fma_pair if bf16 from80
KILN_INLINE u32 fma_pair(u32 a, u32 b, u32 c, bf16) { return fma_bf16x2(a, b, c); }

// @provides fma_pair if bf16 before80
// The operators only add or only multiply, and then rounding through f32 changes nothing.
KILN_INLINE u32 fma_pair(u32 a, u32 b, u32 c, bf16) {
  const f32 low = bitcast<f32>(a << 16) * bitcast<f32>(b << 16) + bitcast<f32>(c << 16);
  const f32 high = bitcast<f32>(a >> 16 << 16) * bitcast<f32>(b >> 16 << 16) + bitcast<f32>(c >> 16 << 16);
  return f32_to_bf16(low) | u32(f32_to_bf16(high)) << 16;
}

// @provides Half
// Defined for the 16-bit floats and their vectors.
template <class T> struct Half {};
template <class T, int N> struct Half<Vec<T, N>> : Half<T> { enum : int { pairs = (N + 1) / 2 }; };

// @always if f16
template <> struct Half<f16> { typedef f16 Element; enum : u32 { pairs = 1, one = 0x3c003c00 }; };

// @always if bf16
template <> struct Half<bf16> { typedef bf16 Element; enum : u32 { pairs = 1, one = 0x3f803f80 }; };

// @always if f16|bf16
template <char op, class T> KILN_INLINE T combine_halves(const T& a, const T& b) {
  constexpr u32 one = Half<T>::one, sign = 0x80008000;
  Vec<u32, Half<T>::pairs> x = bitcast<decltype(x)>(a), y = bitcast<decltype(x)>(b);
#pragma unroll
  for (int i = 0; i < x.size; ++i) {
    if (op == '~') x.set(i, x[i] ^ sign);
    else if (op == '*') x.set(i, fma_pair(x[i], y[i], sign, typename Half<T>::Element{}));
    else x.set(i, fma_pair(y[i], op == '+' ? one : one | sign, x[i], typename Half<T>::Element{}));
  }
  return bitcast<T>(x);
}
#define KILN_HALF template <class T, class = typename Half<T>::Element> KILN_INLINE
KILN_HALF T operator+(T a, T b) { return combine_halves<'+'>(a, b); }
KILN_HALF T operator-(T a, T b) { return combine_halves<'-'>(a, b); }
KILN_HALF T operator*(T a, T b) { return combine_halves<'*'>(a, b); }
KILN_HALF T operator-(T a) { return combine_halves<'~'>(a, a); }
KILN_HALF T operator/(T a, T b) { return encoded(decoded(a) / decoded(b), a); }
KILN_HALF bool operator==(T a, T b) { return decoded(a) == decoded(b); }
KILN_HALF bool operator!=(T a, T b) { return decoded(a) != decoded(b); }
KILN_HALF bool operator<(T a, T b) { return decoded(a) < decoded(b); }
KILN_HALF bool operator<=(T a, T b) { return decoded(a) <= decoded(b); }
KILN_HALF bool operator>(T a, T b) { return decoded(a) > decoded(b); }
KILN_HALF bool operator>=(T a, T b) { return decoded(a) >= decoded(b); }
#undef KILN_HALF
