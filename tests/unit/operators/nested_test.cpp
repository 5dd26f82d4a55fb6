// `nested_bmm` against sums formed on the host.
#include <kiln/ops/nested.h>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
using Views = std::vector<TensorView>;

// One member's sizes, and how each of its three matrices lies.
struct Size {
  std::int64_t m, n, k;
  int alignment = 16, a_unit = 1, b_unit = 1, out_unit = 1;
};

const std::vector<Size> mixed = {{72, 136, 40},
                                 {1, 1, 1},
                                 {0, 8, 8},
                                 {9, 7, 0},
                                 {64, 0, 32},
                                 {131, 77, 69, 2},
                                 {33, 45, 19},
                                 {20, 30, 50, 4, 0, 0, 0},
                                 {5, 9, 3, 2, OperandFacts::no_axis, OperandFacts::no_axis, OperandFacts::no_axis}};

class Nested : public OnEachDevice {
 protected:
  void add(DType type, const std::vector<Size>& sizes) {
    for (const Size& size : sizes) {
      a.push_back(holding(type, {size.m, size.k}, numbers({size.m, size.k}, 2), size.alignment, size.a_unit));
      b.push_back(holding(type, {size.k, size.n}, numbers({size.k, size.n}, 2), size.alignment, size.b_unit));
      out.push_back(blank(type, {size.m, size.n}, size.alignment, size.out_unit));
    }
  }

  void expect_products() {
    for (std::size_t member = 0; member < out.size(); ++member) {
      const Numbers x = device().read_values(a[member]), y = device().read_values(b[member]);
      const std::int64_t n = out[member].extent(1), k = a[member].extent(1);
      Numbers wanted(out[member].size());
      for (std::int64_t at = 0; at < std::ssize(wanted); ++at) {
        for (std::int64_t i = 0; i < k; ++i) wanted[at] += x[at / n * k + i] * y[i * n + at % n];
      }
      EXPECT_EQ(mismatch(out[member], wanted), "") << "member " << member;
    }
  }

  void check(DType type, const std::vector<Size>& sizes) {
    add(type, sizes);
    ops::nested_bmm(a, b, out, {here()});
    expect_products();
  }

  Views a, b, out;
};

TEST_P(Nested, HalvesOfAnySizeAndLayout) { check(f16, mixed); }
TEST_P(Nested, SinglesOfAnySizeAndLayout) { check(f32, mixed); }
TEST_P(Nested, Doubles) { check(f64, {{70, 67, 21, 8}, {8, 8, 40}}); }
TEST_P(Nested, TransposedOperands) { check(bf16, {{70, 33, 50, 16, 0, 0}, {8, 90, 7, 16, 0, 0}}); }

TEST_P(Nested, MoreMembersThanOneLaunchHolds) {
  for (int i = 0; i < 330; ++i) add(f16, {{1 + i % 9, 8 + i % 5, 1 + i % 7, 2}});
  const Params small = {{"block_m", 16}, {"block_n", 16},    {"block_k", 16},       {"store_n", 16},
                        {"threads", 32}, {"repack_rows", 8}, {"repack_columns", 32}};
  ops::nested_bmm(a, b, out, {{.device = device(), .params = small}});
  expect_products();
}

TEST_P(Nested, ARecordThatCannotRepackChangesNothing) {
  const runtime::TemporaryFolder folder;
  const ScopedVariable records("KILN_TUNING_FILE", (folder.path() / "tuning.json").string());
  add(f16, {{13, 7, 9, 2}});
  ops::Plan plan;
  ops::nested_bmm(a, b, out, {{.device = device(), .action = ops::Action::check, .plan = &plan}});
  for (const int rows : {1 << 20, 0}) {
    store_tuning_record(default_tuning_file(),
                        {"nested_bmm", plan.shape, device().name(), device().arch(), {{"repack_rows", rows}}});
    ops::nested_bmm(a, b, out, {here()});
    expect_products();
  }
}

TEST_P(Nested, AnyOperandMayBeDense) {
  add(f16, {{3, 40, 24}, {70, 40, 24}});
  const TensorView weights = holding(f16, {2, 24, 40}, numbers({2, 24, 40}, 2));
  ops::nested_bmm(a, weights, out, {here()});
  b = {weights.indexed(0, 0), weights.indexed(0, 1)};
  expect_products();

  const TensorView left = holding(f16, {2, 5, 24}, numbers({2, 5, 24}, 2)), results = blank(f16, {2, 5, 40});
  ops::nested_bmm(left, b, results, {here()});
  a = {left.indexed(0, 0), left.indexed(0, 1)};
  out = {results.indexed(0, 0), results.indexed(0, 1)};
  expect_products();
}

TEST_P(Nested, MembersMayShareInputsAndInterleaveOutputs) {
  add(f32, {{6, 4, 5}, {6, 4, 5}});
  const TensorView both = blank(f32, {6, 8});
  a[1] = a[0];
  out = {both.sliced(1, 0, 4, 2), both.sliced(1, 1, 4, 2)};
  ops::nested_bmm(a, b, out, {here()});
  expect_products();
}

TEST_P(Nested, OnlyMisalignedOperandsAreRepacked) {
  const auto plan_of = [&] {
    ops::Plan plan;
    ops::nested_bmm(a, b, out, {{.device = device(), .action = ops::Action::inspect, .plan = &plan}});
    return plan;
  };
  EXPECT_THAT(plan_of().kernels, ::testing::IsEmpty());
  add(f16, {{200, 200, 200}});
  EXPECT_EQ(plan_of().kernels.size(), 1);
  EXPECT_EQ(plan_of().workspace_bytes, 0);

  add(f16, {{8, 8, 8, 2}});
  EXPECT_EQ(plan_of().kernels.size(), 2);
  EXPECT_EQ(plan_of().workspace_bytes, 256);
  const Array scratch = device().array(u8, {256});
  ops::nested_bmm(a, b, out, {{.workspace = scratch.data(), .workspace_bytes = 256, .device = device()}});
  expect_products();
  EXPECT_NE(scratch.values(), Numbers(256));
}

KILN_ON_EACH_DEVICE(Nested);

TEST(NestedMistakes, NameTheMemberAndWriteNothing) {
  const Device host = Device::reference();
  const Array a = host.array(f32, {4, 6}), b = host.array(f32, {6, 5}), spare = host.array(f32, {4, 6});
  const Array first = host.array_of(f32, {4, 5}, Numbers(20, 1));
  const TensorView second = spare.sliced(1, 0, 5);
  // The first member is always right.
  const auto with = [&](const TensorView& x, const TensorView& y, const TensorView& z) {
    return error_of([&] { ops::nested_bmm({a, x}, {b, y}, {first, z}, {{.device = host}}); });
  };
  EXPECT_THAT(with(a, host.array(f32, {7, 5}), second),
              AllOf(HasSubstr("'b[1]' of nested_bmm"), HasSubstr("f32 (7, 5) and f32 (4, 6)")));
  EXPECT_THAT(with(a, b, spare), HasSubstr("'out[1]' of nested_bmm must have the shape (M, N) = (4, 5)"));
  EXPECT_THAT(with(host.array(f16, {4, 6}), b, second), HasSubstr("'a[1]' of nested_bmm must be f32 like 'a[0]'"));
  EXPECT_THAT(with(a.broadcast(0), b, second), HasSubstr("'a[1]' of nested_bmm must have rank 2"));
  EXPECT_THAT(with(a, b, first), HasSubstr("is written, but overlaps 'out["));
  EXPECT_THAT(with(spare, b, second), HasSubstr("'out[1]' of nested_bmm is written, but overlaps 'a[1]'"));
  EXPECT_THAT(with(a, b, second.indexed(0, 0).broadcast(0, 4)), HasSubstr("put several elements in one place"));
  EXPECT_THAT(with(a, b, {static_cast<const void*>(spare.data()), f32, {4, 5}, Memory::host}), HasSubstr("read-only"));
  EXPECT_THAT(with({static_cast<void*>(nullptr), f32, {4, 6}, Memory::host}, b, second), HasSubstr("null address"));
  EXPECT_THAT(with({static_cast<char*>(a.data()) + 2, f32, {4, 6}, Memory::host}, b, second),
              HasSubstr("not a multiple of its element's 4 bytes"));
  EXPECT_THAT(with({a.data(), f32, {4, 6}, Memory::gpu}, b, second), HasSubstr("not on the same device"));
  EXPECT_THAT(error_of([&] { ops::nested_bmm({a, a}, Views{b}, {first, second}); }),
              HasSubstr("'b' of nested_bmm must have 2 members like 'a', but has 1"));
  EXPECT_THAT(error_of([&] { ops::nested_bmm(Views{a}, b, Views{first}); }),
              HasSubstr("'b' of nested_bmm must be a list of matrices or have rank 3"));
  const Array bytes = host.array(i8, {1, 4, 4});
  EXPECT_THAT(error_of([&] { ops::nested_bmm(bytes, bytes, bytes); }), HasSubstr("must be f16, bf16, f32 or f64"));
  EXPECT_EQ(first.values(), Numbers(20, 1));
}

}  // namespace
}  // namespace kiln::testing_host
