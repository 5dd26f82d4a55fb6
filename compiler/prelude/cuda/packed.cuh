// Conversions of vectors, several elements at a time.

// @provides pick
// Of 16 bytes in which four lanes take turns, two elements each, those of `lane`.
template <class T, int N> KILN_INLINE Vec<T, N / 4> pick(const Vec<T, N>& x, int lane) {
  const u32 own = bits_of<T> == 4 ? 0x40 + 0x11 * lane : 0x10 + 0x22 * lane;
  const u32 low = permute_bytes(x.words[0], x.words[1], own), high = permute_bytes(x.words[2], x.words[3], own);
  return {{permute_bytes(low, high, 0x5410)}};
}

// @provides convert
// Specialised where `count` elements convert faster together than one by one.
template <class To, class From> struct Packed { enum : int { count = 0 }; };

template <class To, class From, int N> KILN_INLINE Vec<To, N> convert(const Vec<From, N>& x) {
  constexpr int count = Packed<To, From>::count;
  Vec<To, N> result = {};
  if constexpr (is_same<To, From>) {
    result = x;
  } else if constexpr (count == 0 && is_float<To> && Packed<To, f32>::count > 0 && bits_of<From> < 32) {
    result = convert<To>(convert<f32>(x));
  } else if constexpr (count == 0) {
#pragma unroll
    for (int i = 0; i < N; ++i) result.set(i, convert<To>(x[i]));
  } else if constexpr (N % count != 0) {
    result = bitcast<Vec<To, N>>(convert<To>(bitcast<Vec<From, N - N % count + count>>(x)));
  } else {
#pragma unroll
    for (int i = 0; i < N; i += count) result.set_part(i, Packed<To, From>::apply(x.template part<count>(i).words));
  }
  return result;
}

// @provides convert if f16 from80
template <> struct Packed<f16, f32> {
  enum : int { count = 2 };
  static KILN_INLINE Vec<f16, 2> apply(const f32* x) { return {{f32_to_f16x2(x[0], x[1])}}; }
};

// @provides convert if bf16 from80
template <> struct Packed<bf16, f32> {
  enum : int { count = 2 };
  static KILN_INLINE Vec<bf16, 2> apply(const f32* x) { return {{f32_to_bf16x2(x[0], x[1])}}; }
};

// @provides convert if e4m3 from89
template <> struct Packed<e4m3, f32> {
  enum : int { count = 4 };
  static KILN_INLINE Vec<e4m3, 4> apply(const f32* x) {
    return {{join_halves(f32_to_e4m3x2(x[0], x[1]), f32_to_e4m3x2(x[2], x[3]))}};
  }
};

// @provides convert if e5m2 from89
template <> struct Packed<e5m2, f32> {
  enum : int { count = 4 };
  static KILN_INLINE Vec<e5m2, 4> apply(const f32* x) {
    return {{join_halves(f32_to_e5m2x2(x[0], x[1]), f32_to_e5m2x2(x[2], x[3]))}};
  }
};

// @provides convert if e4m3
template <> struct Packed<f16, e4m3> {
  enum : int { count = 4 };
  static KILN_INLINE Vec<f16, 4> apply(const u32* x) {
    return {{e4m3x2_to_f16x2(*x), e4m3x2_to_f16x2(high_half(*x))}};
  }
};

// @provides convert if e5m2
template <> struct Packed<f16, e5m2> {
  enum : int { count = 4 };
  static KILN_INLINE Vec<f16, 4> apply(const u32* x) {
    return {{permute_bytes(*x, 0, 0x1404), permute_bytes(*x, 0, 0x3424)}};
  }
};

// @provides Fp8ToF32
template <class From> struct Fp8ToF32 {
  enum : int { count = 4 };
  static KILN_INLINE Vec<f32, 4> apply(const u32* x) {
    const Vec<f16, 4> half = Packed<f16, From>::apply(x);
    return {{f16_to_f32(half[0].bits), f16_to_f32(half[1].bits), f16_to_f32(half[2].bits), f16_to_f32(half[3].bits)}};
  }
};

// @provides convert if e4m3
template <> struct Packed<f32, e4m3> : Fp8ToF32<e4m3> {};

// @provides convert if e5m2
template <> struct Packed<f32, e5m2> : Fp8ToF32<e5m2> {};

// @provides ByteToF16
// A byte under 0x64 reads as 1024 more than its value. `flip` first makes a signed one unsigned.
template <u32 flip> struct ByteToF16 {
  enum : int { count = 4 };
  static KILN_INLINE Vec<f16, 4> apply(const u32* x) {
    const u32 bytes = *x ^ flip * 0x01010101, bias = (0xe400 | flip) * 0x10001;
    return {{fma_f16x2(permute_bytes(bytes, 0x64, 0x4140), 0x3c003c00, bias),
             fma_f16x2(permute_bytes(bytes, 0x64, 0x4342), 0x3c003c00, bias)}};
  }
};

// @provides convert if f16 i8
template <> struct Packed<f16, i8> : ByteToF16<0x80> {};

// @provides convert if f16 u8
template <> struct Packed<f16, u8> : ByteToF16<0> {};

// @provides ByteToBf16
// Seven bits under 0x43 read as 128 more than their value. The eighth chooses what to take off.
template <bool has_sign> struct ByteToBf16 {
  enum : int { count = 4 };
  static KILN_INLINE u32 pair(u32 bytes) {
    const u32 top = and_xor(bytes, 0x00800080, has_sign ? 0xc300c300 : 0x43004300);
    const u32 bias = has_sign ? top : fma_bf16x2(top, 0x3f803f80, 0xc380c380);
    return fma_bf16x2(and_xor(bytes, 0x007f007f, 0x43004300), 0x3f803f80, bias);
  }
  static KILN_INLINE Vec<bf16, 4> apply(const u32* x) {
    return {{pair(permute_bytes(*x, 0, 0x4140)), pair(permute_bytes(*x, 0, 0x4342))}};
  }
};

// @provides convert if bf16 i8 from80
template <> struct Packed<bf16, i8> : ByteToBf16<true> {};

// @provides convert if bf16 u8 from80
template <> struct Packed<bf16, u8> : ByteToBf16<false> {};

// @provides NibbleToHalf
// A nibble combined with `zero` reads as `zero` more than its value. In f16 the high one of a byte can stay where it is,
// and then counts sixteenfold. `less` is a small whole number that is taken off for nothing.
template <class To, u32 zero, u32 one> struct NibbleToHalf {
  enum : int { count = 8 };
  static KILN_INLINE Vec<To, 8> apply(const u32* x, To less = {}) {
    constexpr bool stays = is_same<To, f16>;
    constexpr u32 magic = stays ? zero | ((zero & 0xff00) | (zero & 8) << 4) << 16 : zero * 0x10001;
    constexpr u32 scale = stays ? one | 0x2c000000 : one * 0x10001;
    constexpr u32 offset = stays ? zero | (0x5400 | (zero & 8) << 4) << 16 : zero * 0x10001;
    const u32 bias = fma_pair(less.bits * 0x10001, (one | 0x8000) * 0x10001, offset | 0x80008000, To{});
    Vec<To, 8> result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 both = permute_bytes(*x, stays ? *x : *x >> 4, 0x0400 + 0x0101 * i);
      result.words[i] = fma_pair(and_xor(both, stays ? 0x00f0000f : 0x000f000f, magic), scale, bias, To{});
    }
    return result;
  }
};

// @provides convert_less
// The elements of `x` as `To`, less a small whole number.
template <class To, class From, int N> KILN_INLINE Vec<To, N> convert_less(const Vec<From, N>& x, To less) {
  Vec<To, N> result = convert<To>(x);
#pragma unroll
  for (int i = 0; i < N; i += 8) result.set_part(i, Packed<To, From>::apply(x.template part<8>(i).words, less));
  return result;
}

// @provides convert if f16 i4
template <> struct Packed<f16, i4> : NibbleToHalf<f16, 0x6408, 0x3c00> {};

// @provides convert if f16 u4
template <> struct Packed<f16, u4> : NibbleToHalf<f16, 0x6400, 0x3c00> {};

// @provides convert if bf16 i4 from80
template <> struct Packed<bf16, i4> : NibbleToHalf<bf16, 0x4308, 0x3f80> {};

// @provides convert if bf16 u4 from80
template <> struct Packed<bf16, u4> : NibbleToHalf<bf16, 0x4300, 0x3f80> {};

// @provides NibbleToByte
template <class To, bool has_sign> struct NibbleToByte {
  enum : int { count = 8 };
  static KILN_INLINE u32 extend(u32 x) {
    return has_sign ? (and_xor(x, 0x0f0f0f0f, 0x08080808) + 0x78787878) ^ 0x80808080 : x & 0x0f0f0f0f;
  }
  static KILN_INLINE Vec<To, 8> apply(const u32* x) {
    const u32 even = extend(*x), odd = extend(*x >> 4);
    return {{permute_bytes(even, odd, 0x5140), permute_bytes(even, odd, 0x7362)}};
  }
};

// @provides convert if i8|u8 i4
template <> struct Packed<i8, i4> : NibbleToByte<i8, true> {};
template <> struct Packed<u8, i4> : NibbleToByte<u8, true> {};

// @provides convert if i8|u8 u4
template <> struct Packed<i8, u4> : NibbleToByte<i8, false> {};
template <> struct Packed<u8, u4> : NibbleToByte<u8, false> {};

// @provides look_up_e2m1
// Four bytes for the low or high four codes of x: their sizes pick from a table of eight, and their signs go on top.
KILN_INLINE u32 look_up_e2m1(u32 x, int high, u64 table, u32 signs = 0x80808080) {
  const u32 sizes = permute_bytes(u32(table), u32(table >> 32), (x & 0x77777777) >> 16 * high);
  return sizes | (permute_bytes(x << 4, x, high ? 0x7362 : 0x5140) & signs);
}

// @provides E2m1ToHalf
template <class To, u64 high_bytes, u64 low_bytes> struct E2m1ToHalf {
  enum : int { count = 8 };
  static KILN_INLINE Vec<To, 8> apply(const u32* x) {
    Vec<To, 8> result;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const u32 high = look_up_e2m1(*x, i, high_bytes), low = low_bytes ? look_up_e2m1(*x, i, low_bytes, 0) : 0;
      result.words[2 * i] = permute_bytes(low, high, 0x5140);
      result.words[2 * i + 1] = permute_bytes(low, high, 0x7362);
    }
    return result;
  }
};

// @provides convert if e2m1 f16
template <> struct Packed<f16, e2m1> : E2m1ToHalf<f16, 0x464442403e3c3800, 0> {};

// @provides convert if e2m1 bf16
template <> struct Packed<bf16, e2m1> : E2m1ToHalf<bf16, 0x404040403f3f3f00, 0xc0804000c0800000> {};

// @provides convert if e2m1 e4m3
template <> struct Packed<e4m3, e2m1> {
  enum : int { count = 8 };
  static KILN_INLINE Vec<e4m3, 8> apply(const u32* x) {
    return {{look_up_e2m1(*x, 0, 0x4c4844403c383000), look_up_e2m1(*x, 1, 0x4c4844403c383000)}};
  }
};

// @provides convert if e8m0 bf16
template <> struct Packed<bf16, e8m0> {
  enum : int { count = 4 };
  static KILN_INLINE Vec<bf16, 4> apply(const u32* x) {
    // The codes 0 and 255, whose bits are all alike, also set the top bit of the mantissa: a subnormal and a NaN.
    const u32 alike = ~(((*x ^ *x >> 1) & 0x7f7f7f7f) + 0x7f7f7f7f) & 0x80808080;
    return {{permute_bytes(alike, *x, 0x5140) >> 1, permute_bytes(alike, *x, 0x7362) >> 1}};
  }
};
