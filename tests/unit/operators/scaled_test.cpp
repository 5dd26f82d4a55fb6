// `scaled_gemm` against sums formed on the host.
#include <kiln/ops/scaled.h>

#include <limits>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
using enum ops::ScaleMode;

struct Call {
  ops::ScaleMode mode;
  DType a, b;
  std::int64_t m, n, k;
  std::int64_t batch = 0;  // 0 for matrices
  DType out = f32, scale = mode == mx32 ? e8m0 : mode == nv16 ? e4m3 : f32;
  bool swizzled = false, fast_accum = false, b_along_k = true;
  int alignment = 16;
  std::optional<Params> params = {};
};

class Scaled : public OnEachDevice {
 protected:
  struct Operand {
    TensorView elements;
    std::optional<TensorView> scales;
    Numbers dense;
  };

  Operand operand(const Call& call, testkit::Side side, const Sizes& shape) {
    constexpr std::array<const char*, 4> names = {"row", "block128", "mx32", "nv16"};
    const bool is_b = side == testkit::Side::b;
    const DType type = is_b ? call.b : call.a;
    const int unit_axis = shape.size() - (is_b && call.b_along_k ? 2 : 1);
    if (bit_width(type) == 16) {
      const Numbers values = numbers(shape, 3);
      return {holding(type, shape, values, call.alignment, unit_axis), {}, values};
    }
    const ops::OperandSpec spec = {.type = type,
                                   .sample = shape,
                                   .unit_axis = unit_axis,
                                   .alignment = call.alignment,
                                   .scaling = {{names.at(static_cast<int>(call.mode)), call.scale, call.swizzled}}};
    const testkit::ScaledOperand made = testkit::scaled(pool(), spec, side);
    return {made.elements, made.scales, made.dense};
  }

  void check(const Call& call) {
    const std::int64_t m = call.m, n = call.n, k = call.k;
    SCOPED_TRACE(::testing::PrintToString(
        std::tuple(static_cast<int>(call.mode), dtype_name(call.a), dtype_name(call.b), m, n, k, call.swizzled)));
    const auto shape = [&](std::int64_t rows, std::int64_t columns) {
      return call.batch > 0 ? Sizes{call.batch, rows, columns} : Sizes{rows, columns};
    };
    const Operand a = operand(call, testkit::Side::a, shape(m, k)), b = operand(call, testkit::Side::b, shape(k, n));
    const TensorView out = blank(call.out, shape(m, n), call.alignment);
    ops::scaled_gemm(a.elements, b.elements, a.scales, b.scales, out, call.mode,
                     {.fast_accum = call.fast_accum,
                      .swizzled = call.swizzled,
                      .call = {.device = device(), .params = call.params}});
    Numbers wanted(out.size());
    for (std::int64_t at = 0; at < out.size(); ++at) {
      for (std::int64_t i = 0; i < k; ++i)
        wanted[at] += a.dense[at / n * k + i] * b.dense[(at / n / m * k + i) * n + at % n];
    }
    EXPECT_EQ(mismatch(out, wanted), "");
  }
};

TEST_P(Scaled, Rows) {
  check({.mode = row, .a = e4m3, .b = e5m2, .m = 70, .n = 88, .k = 272, .out = bf16, .fast_accum = true});
  check({.mode = row,
         .a = i8,
         .b = i8,
         .m = 5,
         .n = 67,
         .k = 601,
         .batch = 2,
         .alignment = 1,
         .params = Params{{"splits", 2}}});
}

TEST_P(Scaled, Blocks) {
  check({.mode = block128, .a = e4m3, .b = e4m3, .m = 70, .n = 264, .k = 272, .out = bf16});
  check({.mode = block128, .a = bf16, .b = e4m3, .m = 5, .n = 141, .k = 400, .params = Params{{"splits", 2}}});
  // More scales than are staged.
  check({.mode = block128, .a = e4m3, .b = e4m3, .m = 1, .n = 8, .k = 258 * 128, .params = Params{{"splits", 1}}});
  // Tiles that straddle two and three blocks, and one that is formed in halves along M.
  for (const auto& [m, n] : {std::pair(64, 48), {128, 176}, {256, 128}}) {
    const Params tile = {{"block_m", m}, {"block_n", n}, {"block_k", 128}, {"threads", std::min(2 * m, 256)},
                         {"stages", 1},  {"swap", false}};
    check({.mode = block128, .a = e4m3, .b = e4m3, .m = m + 3, .n = 400, .k = 256, .params = tile});
  }
  // Steps of two blocks, of which the last has less than one.
  const Params deep = {{"block_m", 64},  {"block_n", 48}, {"block_k", 256},
                       {"threads", 128}, {"stages", 2},   {"swap", false}};
  check({.mode = block128, .a = e4m3, .b = e4m3, .m = 67, .n = 200, .k = 592, .params = deep});
}

TEST_P(Scaled, MicroscalesInTheLoop) {
  check({.mode = mx32, .a = e5m2, .b = e2m1, .m = 7, .n = 72, .k = 300});
  check({.mode = nv16, .a = e2m1, .b = e2m1, .m = 130, .n = 20, .k = 160, .batch = 2, .swizzled = true});
}

TEST_P(Scaled, MicroscalesThroughTheWorkspace) {
  const Params expand = {{"expand", true}, {"block_k", 64}, {"stages", 2}};
  check({.mode = nv16, .a = f16, .b = e2m1, .m = 20, .n = 72, .k = 88, .out = f16, .params = expand});
}

TEST_P(Scaled, MicroscalesOfTheRightSideAloneThroughTheWorkspace) {
  check({.mode = nv16, .a = e2m1, .b = e2m1, .m = 77, .n = 136, .k = 2080});
  check({.mode = mx32, .a = e4m3, .b = e2m1, .m = 200, .n = 40, .k = 300, .batch = 2, .swizzled = true});
  for (const int run : {2, 32}) {
    const Params right = {{"expand_right", true}, {"run", run}, {"block_k", 128}};
    check({.mode = nv16, .a = e2m1, .b = e2m1, .m = 13, .n = 72, .k = 288, .params = right});
  }
}

TEST_P(Scaled, EveryPairOfTypes) {
  for (const DType a : {e4m3, e5m2, e2m1, f16, bf16}) {
    for (const DType b : {e4m3, e5m2, e2m1})
      check({.mode = mx32, .a = a, .b = b, .m = 3, .n = 9, .k = 70, .swizzled = a == b});
  }
  check({.mode = nv16, .a = e2m1, .b = e2m1, .m = 9, .n = 3, .k = 70, .scale = e8m0});
  check({.mode = nv16, .a = bf16, .b = e2m1, .m = 3, .n = 9, .k = 70});
  check({.mode = row, .a = i8, .b = e4m3, .m = 3, .n = 9, .k = 70});
}

TEST_P(Scaled, EitherSideMayBePlain) {
  for (const auto& [mode, type] : {std::pair(row, i8), {block128, e4m3}, {mx32, e4m3}, {nv16, e2m1}}) {
    check({.mode = mode, .a = f16, .b = type, .m = 18, .n = 130, .k = 140, .b_along_k = false});
    check({.mode = mode, .a = type, .b = bf16, .m = 130, .n = 18, .k = 140});
  }
}

TEST_P(Scaled, WideTilesTakeAScaleForEachBlock) {
  const Params wide = {{"block_m", 128}, {"block_n", 256}, {"threads", 256}, {"stages", 2}};
  check({.mode = block128, .a = e4m3, .b = e4m3, .m = 20, .n = 400, .k = 260, .batch = 2, .params = wide});
}

TEST_P(Scaled, LargeProductsAreExpandedOnce) {
  check({.mode = mx32, .a = e4m3, .b = e2m1, .m = 258, .n = 260, .k = 40, .batch = 2, .swizzled = true});
  check({.mode = nv16, .a = e2m1, .b = e2m1, .m = 258, .n = 260, .k = 40, .b_along_k = false});
}

TEST_P(Scaled, AnySizeMayBeZero) {
  for (const auto& [mode, type] : {std::pair(row, e4m3), {block128, e4m3}, {nv16, e2m1}}) {
    check({.mode = mode, .a = type, .b = type, .m = 0, .n = 8, .k = 32});
    check({.mode = mode, .a = type, .b = type, .m = 8, .n = 0, .k = 32});
    check({.mode = mode, .a = type, .b = type, .m = 8, .n = 8, .k = 0});
  }
}

TEST_P(Scaled, CodeZeroIsNotZeroAndTheLastCodeIsNan) {
  const auto codes = [&](const Sizes& shape, const Numbers& values) {
    return holding(u8, shape, values).reinterpreted(e8m0);
  };
  const TensorView a = holding(e4m3, {2, 32}, Numbers(64, 4)), b = holding(e4m3, {32, 1}, Numbers(32, 1), 16, 0),
                   out = blank(f32, {2, 1});
  ops::scaled_gemm(a, b, codes({2, 1}, {0, 255}), codes({1, 1}, {254}), out, mx32, {.call = here()});
  EXPECT_EQ(mismatch(out, {128, std::numeric_limits<double>::quiet_NaN()}), "");
}

// The sums alone pass the range of f16.
TEST_P(Scaled, AppliesAlphaBeforeItRounds) {
  const TensorView sixes = holding(e2m1, {8, 64}, Numbers(512, 6)), scales = holding(e4m3, {8, 4}, Numbers(32, 448)),
                   out = blank(f16, {8, 8});
  ops::scaled_gemm(sixes, sixes.transposed(), scales, scales.transposed(), out, nv16,
                   {.alpha = 0x1p-20, .call = here()});
  EXPECT_EQ(mismatch(out, Numbers(64, 441)), "");
}

KILN_ON_EACH_DEVICE(Scaled);

TEST(ScaledMistakes, NameTheOperandAndWriteNothing) {
  const Device host = Device::reference();
  const Array a = host.array(e4m3, {4, 64}), b = host.array(e4m3, {64, 6}), plain = host.array(f16, {4, 64});
  const Array sa = host.array(e8m0, {4, 2}), sb = host.array(e8m0, {2, 6}),
              out = host.array_of(f32, {4, 6}, Numbers(24, 1));
  using Scales = std::optional<TensorView>;
  const auto call = [&](const TensorView& x, const TensorView& y, const Scales& sx, const Scales& sy,
                        ops::ScaleMode mode, bool swizzled = false, const std::optional<Params>& params = {}) {
    return error_of([&] {
      ops::scaled_gemm(x, y, sx, sy, out, mode, {.swizzled = swizzled, .call = {.device = host, .params = params}});
    });
  };
  EXPECT_THAT(call(a, b, sa, sb, nv16), HasSubstr("'a' of scaled_gemm must be e2m1"));
  EXPECT_THAT(call(a, b, sa, sb, row), HasSubstr("'sa' of scaled_gemm must be f32"));
  EXPECT_THAT(call(a, b, sa, sb.transposed(), mx32),
              HasSubstr("'sb' of scaled_gemm must have the shape (K / 32, N) = (2, 6)"));
  EXPECT_THAT(call(a, b, sa, sb, mx32, true),
              AllOf(HasSubstr("'sa' of scaled_gemm must have the shape"), HasSubstr("= (512)")));
  EXPECT_THAT(call(a, b, {}, sb, mx32), HasSubstr("'sa' of scaled_gemm is missing, so 'a' must be f16 or bf16"));
  EXPECT_THAT(call(plain, b, sa, sb, mx32), HasSubstr("'a' of scaled_gemm must be e4m3, e5m2 or e2m1"));
  EXPECT_THAT(call(plain, plain, {}, {}, mx32), HasSubstr("use gemm"));
  EXPECT_THAT(call(a, b.sliced(0, 0, 32), sa, sb, mx32),
              HasSubstr("'b' of scaled_gemm must have the shape (K, N) = (64, 6)"));
  EXPECT_THAT(call(a, b.sliced(1, 0, 5), sa, sb, mx32),
              HasSubstr("'out' of scaled_gemm must have the shape (M, N) = (4, 5)"));
  const Array one = host.array(f32, {1, 1});
  EXPECT_THAT(call(plain, b, {}, one, block128, true),
              HasSubstr("'swizzled' of scaled_gemm needs the mode mx32 or nv16"));
  EXPECT_THAT(call(plain, b, {}, one, block128, false, Params{{"block_k", 96}}), HasSubstr("must not straddle"));
  EXPECT_THAT(call(a, b, sa, sb, mx32, false, Params{{"run", 6}}), HasSubstr("divide a quarter of block_k"));
  EXPECT_EQ(out.values(), Numbers(24, 1));
}

}  // namespace
}  // namespace kiln::testing_host
