// The checks of a call, and the choice of its variant.
#include "runtime/launch/binder.h"

#include <array>
#include <set>

#include "compiler/frontend/kernel_data.h"
#include "runtime/launch/rules.h"
#include "runtime/launch/variants.h"
#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

using runtime::Argument;
using runtime::Expr;
using runtime::TensorFacts;

// Nothing is read through these views.
TensorView at(std::uint64_t address, DType type, const Sizes& extents, const Sizes& strides) {
  return {runtime::as_pointer(address), type, extents, strides, Memory::host};
}
TensorView at(std::uint64_t address, DType type, const Sizes& extents) {
  return {runtime::as_pointer(address), type, extents, Memory::host};
}

constexpr std::uint64_t first = 1ULL << 40, second = 2ULL << 40, third = 3ULL << 40;

TEST(Binder, NamesTheWrongArgument) {
  const Function f = Device::emulator().compile(product());
  const TensorView a = at(first, f16, {5, 8}), b = at(second, f16, {7, 8}), c = at(third, f32, {5, 7});
  EXPECT_EQ(f.why_not({a, b, c}), "");
  EXPECT_THAT(f.why_not({a, b}), HasSubstr("product takes 3 arguments (A, B, C), but was given 2"));
  EXPECT_THAT(
      f.why_not({a, b.reinterpreted(bf16), c}),
      AllOf(HasSubstr("host.h:"),
            HasSubstr("argument 'B' of product has the wrong type: it must be f16 (N, K), but is bf16 (7, 8)")));
  EXPECT_THAT(f.why_not({a, b.indexed(0, 0), c}), HasSubstr("'B' of product has the wrong rank"));
  EXPECT_THAT(f.why_not({a, b.sliced(1, 0, 6), c}),
              AllOf(HasSubstr("'B' of product has the wrong shape: it is (7, 6), but axis 1 of f16 (N, K) must be 8"),
                    HasSubstr("note: K is 8, from the shape of 'A'")));
  EXPECT_THAT(f.why_not({a, 3, c}), HasSubstr("'B' of product must be a tensor"));
  EXPECT_THAT(f.why_not({a, b, c.on_gpu(0)}), HasSubstr("'C' of product is in GPU memory"));
  EXPECT_THAT(f.why_not({at(0, f16, {5, 8}), b, c}), HasSubstr("'A' of product has a null address"));
  EXPECT_THAT(f.why_not({a, b, at(third + 2, f32, {5, 7})}), HasSubstr("not a multiple of its element's 4 bytes"));
  EXPECT_THAT(f.why_not({a, b, at(third, f32, {5, 7}, {1LL << 62, 1})}),
              HasSubstr("'C' of product reaches past any memory"));
  EXPECT_THAT(f.why_not({a, b, at(third, f32, {5, 7}, {0, 1})}), HasSubstr("put several elements in one place"));
  EXPECT_THAT(f.why_not({a, b, at(second + 108, f32, {5, 7})}),
              HasSubstr("'C' of product is written, but overlaps 'B'"));
  EXPECT_THAT(f.why_not({a, b, TensorView(static_cast<const void*>(c.data()), f32, {5, 7}, Memory::host)}),
              HasSubstr("read-only"));
  EXPECT_THAT(f.why_not({at(first, f16, {1LL << 31, 8}), b, at(third, f32, {1LL << 31, 7})}),
              HasSubstr("help: declare it as dim(\"M\", i64)"));
  EXPECT_EQ(f.why_not({a, at(first, f16, {7, 8}), c}), "") << "inputs may overlap";
  EXPECT_EQ(f.why_not({at(0, f16, {5, 0}), at(1, f16, {7, 0}), c}), "") << "an empty tensor may be anywhere";
}

TEST(Binder, ScalarsMustFit) {
  const auto bits = [](DType type, const Arg& value) {
    const runtime::Binder binder({"f", {}, {{"x", Argument::Kind::scalar, type}}});
    runtime::Frame frame;
    binder.bind({value}, {}, frame);
    return binder.call_of(frame).arguments[0].bits;
  };
  EXPECT_EQ(bits(i8, -128), ~std::uint64_t{127});
  EXPECT_EQ(bits(u64, ~std::uint64_t{0}), ~std::uint64_t{0});
  EXPECT_EQ(bits(u4, 15), 15);
  EXPECT_EQ(bits(boolean, true), 1);
  EXPECT_EQ(bits(f16, -2), 0xC000);
  EXPECT_EQ(bits(bf16, 1.5F), 0x3FC0);
  EXPECT_THAT(error_of([&] { bits(i8, 128); }), HasSubstr("'x' of f is 128, which does not fit i8"));
  EXPECT_THAT(error_of([&] { bits(u64, -1); }), HasSubstr("does not fit u64"));
  EXPECT_THAT(error_of([&] { bits(i64, ~std::uint64_t{0}); }), HasSubstr("does not fit i64"));
  EXPECT_THAT(error_of([&] { bits(boolean, 2); }), HasSubstr("does not fit boolean"));
  EXPECT_THAT(error_of([&] { bits(i32, 2.5); }), HasSubstr("must be of type i32, but is the float 2.5"));

  EXPECT_EQ(bits(f16, 65519), 0x7BFF);
  EXPECT_EQ(bits(f16, -infinity), 0xFC00);
  EXPECT_EQ(bits(e4m3, 450), 0x7E);
  for (const auto& [type, number] :
       {std::pair(f32, 1e39), {f32, 1e-50}, {f16, 65520.0}, {e4m3, 500.0}, {e4m3, infinity}, {e8m0, -1.0}, {e8m0, 0.0}})
    EXPECT_THAT(error_of([&] { bits(type, number); }), HasSubstr("does not fit")) << number;
}

TEST(Binder, FindsDimsInsideExtents) {
  const auto dim_of = [](int index) { return Expr{Expr::Op::dim, index}; };
  const Expr half = Expr::binary(Expr::Op::div, dim_of(0), Expr::constant(2));
  const Expr rows = Expr::binary(Expr::Op::add, Expr::binary(Expr::Op::mul, dim_of(1), dim_of(2)), Expr::constant(1));
  runtime::Signature signature = {
      "f", {{"K"}, {"G"}, {"M"}}, {{"x", Argument::Kind::input, u8, {half, rows, dim_of(2)}}}};
  const auto dims = [&](const Sizes& extents) {
    const runtime::Binder binder(signature);
    runtime::Frame frame;
    binder.bind({at(first, u8, extents)}, {}, frame);
    return binder.call_of(frame).dims;
  };
  EXPECT_THAT(dims({5, 13, 4}), ElementsAre(10, 3, 4));
  EXPECT_THAT(dims({0, 1, 0}), ElementsAre(0, 0, 0));
  EXPECT_THAT(error_of([&] { dims({5, 14, 4}); }), HasSubstr("axis 1 of u8 (K / 2, (G * M) + 1, M) must be 13"));
  signature.dims.push_back({"Lost", i32, {"f.cpp", 7}});
  EXPECT_THAT(error_of([&] { dims({5, 13, 4}); }),
              HasSubstr("f.cpp:7: error: no argument's shape determines the dim 'Lost'"));
}

TEST(Binder, OverlapAgreesWithEnumeration) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  int overlaps = 0;
  for (int round = 0; round < 4000; ++round) {
    std::array<std::array<std::int64_t, 5>, 2> tensors{};
    std::array<int, 2> bits{};
    std::array<std::set<std::int64_t>, 2> half_bytes;
    for (int side = 0; side < 2; ++side) {
      bits[side] = 4 << between(0, 3);
      const auto& t =
          tensors[side] = {4096 + between(0, 40), between(0, 5), between(1, 4), between(-12, 12), between(-3, 3)};
      for (int i = 0; i < t[1] * t[2] * (bits[side] / 4); ++i) {
        half_bytes[side].insert(2 * t[0] + (i % t[1] * t[3] + i / t[1] % t[2] * t[4]) * (bits[side] / 4) +
                                i / (t[1] * t[2]));
      }
    }
    const bool shared =
        std::ranges::any_of(half_bytes[0], [&](std::int64_t place) { return half_bytes[1].contains(place); });
    overlaps += shared ? 1 : 0;
    ASSERT_EQ(runtime::kiln_overlap(tensors[0].data(), 2, bits[0], tensors[1].data(), 2, bits[1]) != 0, shared)
        << round;
  }
  EXPECT_GT(overlaps, 500);
}

TEST(Binder, OverlapWithItselfAgreesWithEnumeration) {
  std::mt19937 random(2);
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  const Function f = Device::reference().compile(kernel("k", [] {
    inout("X", f32, {dim("L"), dim("M"), dim("N")});
    grid({1}, 32);
  }));
  int overlaps = 0;
  for (int round = 0; round < 2000; ++round) {
    const Sizes extents{between(0, 4), between(1, 4), between(1, 4)};
    const Sizes strides{between(-20, 20), between(-7, 7), between(-3, 3)};
    const TensorView x = at(first, f32, extents, strides);
    std::set<std::int64_t> places;
    for (std::int64_t i = 0; i < x.size(); ++i) {
      places.insert(i % extents[0] * strides[0] + i / extents[0] % extents[1] * strides[1] +
                    i / extents[0] / extents[1] * strides[2]);
    }
    const bool overlapping = std::ssize(places) < x.size();
    overlaps += overlapping ? 1 : 0;
    ASSERT_EQ(f.why_not({x}).find("several elements in one place") != std::string::npos, overlapping) << round;
  }
  EXPECT_GT(overlaps, 300);
}

TEST(Targets, RunWhereTheirCodeDoes) {
  using namespace runtime;
  EXPECT_EQ(kiln_image_for(80, 0, 86), kiln_cubin_image);
  EXPECT_EQ(kiln_image_for(87, 0, 87), kiln_cubin_image);
  for (const auto& [target, gpu] : {std::pair(80, 87), {86, 87}, {87, 89}, {100, 101}, {90, 107}})
    EXPECT_EQ(kiln_image_for(target, 0, gpu), kiln_ptx_image) << target << " on " << gpu;
  for (const char* arch : {"sm_87", "sm_101", "sm_107"})
    EXPECT_THAT(compile(product(), arch).source(), HasSubstr("mma"));
}

TEST(Binder, ColumnsOfOneMatrixDoNotOverlap) {
  const Function f = Device::emulator().compile(scale_rows());
  const TensorView whole = at(first, f32, {1 << 20, 4096});
  EXPECT_EQ(f.why_not({whole.sliced(1, 0, 2048), 1, whole.sliced(1, 2048, 2048)}), "");
  EXPECT_EQ(f.why_not({whole.sliced(1, 0, 2048, 2), 1, whole.sliced(1, 1, 2048, 2)}), "");
  EXPECT_THAT(f.why_not({whole.sliced(1, 0, 2048), 1, whole.sliced(1, 2047, 2048)}), HasSubstr("overlaps"));
}

TEST(Binder, ArithmeticRoundsAsNamed) {
  using namespace runtime;
  EXPECT_EQ(kiln_apply(kiln_op_div, -7, 2), -3);
  EXPECT_EQ(kiln_apply(kiln_op_floor_div, -7, 2), -4);
  EXPECT_EQ(kiln_apply(kiln_op_ceil_div, -7, 2), -3);
  EXPECT_EQ(kiln_apply(kiln_op_ceil_div, -7, -2), 4);
  EXPECT_EQ(kiln_apply(kiln_op_min, kiln_apply(kiln_op_rem, 1, 0), 5), KILN_UNDEFINED);
  EXPECT_EQ(kiln_apply(kiln_op_mul, 1LL << 32, 1LL << 31), KILN_UNDEFINED);
  EXPECT_EQ(kiln_select(0, KILN_UNDEFINED, 4), 4);
}

TEST(Variants, FactsFollowStridesAndAddress) {
  const auto facts = [](const TensorView& view) {
    const OperandFacts found = OperandFacts::of("x", view);
    EXPECT_EQ(found.why_not(view), "");
    return std::tuple(found.unit_axis, found.alignment, found.whole_rows);
  };
  EXPECT_EQ(facts(at(first, f16, {5, 64})), std::tuple(1, 16, true));
  EXPECT_EQ(facts(at(first, f16, {5, 64}).transposed()), std::tuple(0, 16, true));
  EXPECT_EQ(facts(at(first, f16, {5, 61}, {64, 1})), std::tuple(1, 16, false));
  EXPECT_EQ(facts(at(first, f16, {5, 62})), std::tuple(1, 4, false));
  EXPECT_EQ(facts(at(first + 2, f16, {5, 64})), std::tuple(1, 2, false));
  EXPECT_EQ(facts(at(first, f16, {5, 64}, {-64, 1})), std::tuple(1, 8, false));
  EXPECT_EQ(facts(at(first, f16, {5, 64}, {128, 2})), std::tuple(OperandFacts::no_axis, 4, false));
  EXPECT_EQ(facts(at(first, i4, {5, 32})), std::tuple(1, 16, true));
  EXPECT_EQ(facts(at(first, f16, {1, 64}, {3, 1})), std::tuple(1, 16, true)) << "a stride that never steps is free";
  EXPECT_EQ(facts(at(first, f16, {64, 1})), std::tuple(0, 16, true));
  EXPECT_EQ(facts(at(first + 2, f16, {0, 7})), std::tuple(1, 16, true));
}

TEST(Variants, AThousandSizesNeedAHandful) {
  const runtime::Binder binder(compiler::signature_of(product()));
  std::vector<runtime::Variant> variants;
  for (int m = 1000; m >= 0; --m) {
    for (const TensorView& a : {at(first, f16, {m, 64}), at(first, f16, {64, m}).transposed()}) {
      runtime::Frame frame;
      binder.bind({a, at(second, f16, {32, 64}), at(third, f32, {m, 32})}, {}, frame);
      const runtime::CallFacts facts(binder, frame);
      if (std::ranges::none_of(variants, [&](const auto& known) { return facts.served_by(known); }))
        variants.push_back(facts.variant());
    }
  }
  EXPECT_EQ(variants.size(), 5) << "row-major, and transposed at 2, 4, 8 and 16 bytes";
}

TEST(Variants, AFixedFunctionGivesItsReason) {
  const Device device = Device::emulator();
  const Function f = device.compile_fixed(
      product(), {.operands = {{.name = "B", .unit_axis = 0, .alignment = 4, .whole_rows = false}}});
  const TensorView a = at(first, f16, {5, 8}), b = at(second + 4, f16, {8, 4}).transposed(), c = at(third, f32, {5, 4});
  EXPECT_EQ(f.why_not({a, b, c}), "");
  EXPECT_THAT(f.why_not({a, at(second, f16, {4, 8}), c}),
              HasSubstr("'B' of product must have stride 1 along axis 0, but has strides (8, 1)"));
  EXPECT_THAT(error_of([&] { f(at(first + 8, f16, {5, 8}), b, c); }),
              AllOf(HasSubstr("'A'"), HasSubstr("multiples of 16 bytes")));
  EXPECT_THAT(f.why_not({a.sliced(1, 0, 6), b.sliced(1, 0, 6), c}),
              HasSubstr("a multiple of 8 elements along axis 1, but has 6"));
  EXPECT_EQ(f.variant_count(), 0);
  EXPECT_THAT(error_of([&] { device.compile_fixed(product(), {.operands = {{"D"}}}); }),
              HasSubstr("has no tensor named 'D'"));
  EXPECT_THAT(error_of([&] { device.compile_fixed(product(), {.operands = {{"A", 1, 3}}}); }),
              HasSubstr("the alignment is 3"));
}

TEST(Variants, NobodyAlignsAWorkspace) {
  const runtime::Variant variant = runtime::variant_of(compiler::signature_of(total()), {});
  EXPECT_EQ(variant.tensors[0], (TensorFacts{0, 16, true}));
  EXPECT_EQ(variant.tensors[2], (TensorFacts{0, 16, false})) << "one element is never a whole row";
  EXPECT_EQ(variant.tensors[3], (TensorFacts{0, 16, false}));
}

}  // namespace
}  // namespace kiln::testing_host
