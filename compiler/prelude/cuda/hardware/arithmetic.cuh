// Single arithmetic instructions, on bits. A name with x2 works on both halves of a word.

// @provides permute_bytes
// Each of the low four nibbles of `places` picks one of the eight bytes.
KILN_INLINE u32 permute_bytes(u32 low, u32 high, u32 places) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(places));
  return result;
}

// @provides and_xor
// (a & b) ^ c in one instruction, even when both b and c are constants.
KILN_INLINE u32 and_xor(u32 a, u32 b, u32 c) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// @provides fma_f16x2
KILN_INLINE u32 fma_f16x2(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// @provides fma_bf16x2 if from80
KILN_INLINE u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// @provides f16_to_f32
KILN_INLINE f32 f16_to_f32(u16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
  return result;
}

// @provides f32_to_f16
KILN_INLINE u16 f32_to_f16(f32 x) {
  u16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}

// @provides f32_to_bf16 if from80
KILN_INLINE u16 f32_to_bf16(f32 x) {
  u16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}

// @provides f32_to_f16x2 if from80
KILN_INLINE u32 f32_to_f16x2(f32 low, f32 high) {
  u32 result;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

// @provides f32_to_bf16x2 if from80
KILN_INLINE u32 f32_to_bf16x2(f32 low, f32 high) {
  u32 result;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

// @provides f32_to_e4m3x2 if from89
KILN_INLINE u16 f32_to_e4m3x2(f32 low, f32 high) {
  u16 result;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(result) : "f"(high), "f"(low));
  return result;
}

// @provides f32_to_e5m2x2 if from89
KILN_INLINE u16 f32_to_e5m2x2(f32 low, f32 high) {
  u16 result;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(result) : "f"(high), "f"(low));
  return result;
}

// @provides e4m3x2_to_f16x2 if from89
KILN_INLINE u32 e4m3x2_to_f16x2(u16 x) {
  u32 result;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(result) : "h"(x));
  return result;
}

// @provides fast_exp2
KILN_INLINE f32 fast_exp2(f32 x) {
  f32 result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// @provides fast_tanh
// Its relative error is 2^-11 at most.
KILN_INLINE f32 fast_tanh(f32 x) {
  f32 result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// @provides fast_divide
// Within two units in the last place, over the whole range.
KILN_INLINE f32 fast_divide(f32 a, f32 b) {
  f32 result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

// @provides join_halves
KILN_INLINE u32 join_halves(u16 low, u16 high) {
  u32 result;
  asm("mov.b32 %0, {%1, %2};" : "=r"(result) : "h"(low), "h"(high));
  return result;
}

// @provides quotient
// Unlike a CPU, a GPU does not trap on a divisor of zero.
template <class A, class B> KILN_INLINE typename Choose<is_same<A, B>, A, decltype(A() / B(1))>::type quotient(A a, B b) {
  return a / b;
}

// @provides remainder_of
template <class A, class B>
KILN_INLINE typename Choose<is_same<A, B>, A, decltype(A() % B(1))>::type remainder_of(A a, B b) { return a % b; }

// @provides high_half
// Unlike a shift, this folds into the instruction that uses it.
KILN_INLINE u16 high_half(u32 x) {
  u16 result;
  asm("{.reg .b16 low; mov.b32 {low, %0}, %1;}" : "=h"(result) : "r"(x));
  return result;
}
