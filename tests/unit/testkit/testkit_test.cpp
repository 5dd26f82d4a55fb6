// The test kit keeps its promises.
#include <kiln/ops/sparse.h>
#include <kiln/testkit.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

using ops::OperandSpec;
using testkit::Initializer;
using testkit::Pool;
using Numbers = std::vector<double>;
using Role = OperandSpec::Role;

std::set<double> range_of(DType in, DType out) {
  const Numbers values = Initializer::exact(in, out).values(in, 500, 0);
  return {values.begin(), values.end()};
}

std::uintptr_t address_of(const TensorView& view) { return reinterpret_cast<std::uintptr_t>(view.data()); }

TEST(Initializers, HaveRangesThatFollowFromTheTypes) {
  EXPECT_THAT(range_of(f16, f32), ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_THAT(range_of(e4m3, bf16), ElementsAre(-1, 0, 1));
  EXPECT_THAT(range_of(f16, e5m2), ElementsAre(-1, 0, 1));
  EXPECT_THAT(range_of(u16, i32), ElementsAre(0, 1, 2));
  EXPECT_THAT(range_of(u8, i32), ElementsAre(0, 1));
  EXPECT_THAT(range_of(e8m0, f32), ElementsAre(1, 2));
  for (const DType type : {i4, u4, e2m1}) {
    std::set<std::uint64_t> codes;
    for (const double value : Initializer::exact(type).values(type, 500, 0)) codes.insert(encode_value(type, value));
    EXPECT_EQ(codes.size(), 16) << dtype_name(type);
  }
}

TEST(Initializers, DependOnlyOnTheirSeed) {
  const Initializer digits = Initializer::integers(0, 9);
  // The standard gives the 10,000th number of this engine: 9981545732273789042.
  EXPECT_EQ(digits.values(f32, 10'000, std::mt19937_64::default_seed).back(), 2);
  EXPECT_NE(digits.values(f32, 50, 1), digits.values(f32, 50, 2));
  EXPECT_THAT(error_of([&] { Initializer::integers(-1, 1).values(u8, 1, 0); }), HasSubstr("u8 cannot hold -1"));
  EXPECT_THAT(error_of([&] { Initializer::integers(1, 0); }), HasSubstr("no integers from 1 to 0"));
  EXPECT_THAT(error_of([&] { Initializer::uninitialized().values(f32, 1, 0); }), HasSubstr("has no values"));
}

TEST(Pools, GiveTheDeclaredAlignmentAndNoBetter) {
  Pool pool(Device::reference());
  std::set<std::uintptr_t> starts;
  for (const DType type : {e2m1, i8, f16, f64}) {
    for (int alignment = max(bit_width(type) / 8, 1); alignment <= 16; alignment *= 2) {
      for (const int unit_axis : {0, 2, type == e2m1 ? 1 : OperandFacts::no_axis}) {
        const OperandSpec spec{.type = type, .sample = {4, 6, 10}, .unit_axis = unit_axis, .alignment = alignment};
        const TensorView view = pool.take(spec, Initializer::exact(type));
        const OperandFacts facts = OperandFacts::of("", view);
        EXPECT_EQ(std::pair(facts.unit_axis, facts.alignment), std::pair(unit_axis, alignment)) << view.str();
        EXPECT_EQ(address_of(view) % (2 * alignment), alignment);
        if (alignment == 16) starts.insert(address_of(view) % 128);
      }
    }
  }
  EXPECT_GT(starts.size(), 2);
}

TEST(Pools, KeepViewsApartUntilTheyAreReset) {
  Pool pool(Device::reference());
  const auto take = [&] { return pool.take(i32, {30, 20}, {-50, 2}, 4, Initializer::uninitialized()); };
  std::vector<TensorView> views(20);  // more than the first buffer holds
  for (int number = 0; TensorView& view : views) {
    view = take();
    pool.device().write_values(view, Numbers(600, number++));
  }
  for (int number = 0; const TensorView& view : views) {
    EXPECT_EQ(testkit::mismatch(pool.device(), view, Numbers(600, number++)), "");
  }
  pool.reset();
  const std::uintptr_t first = address_of(take());
  pool.reset();
  EXPECT_NEAR(address_of(take()), first, 32);
}

TEST(Pools, RefuseWhatNoViewCanBe) {
  Pool pool(Device::reference());
  const Initializer none = Initializer::uninitialized();
  EXPECT_THAT(error_of([&] { pool.take(f32, {4}, {1}, 12, none); }), HasSubstr("alignment 12 is not a power of two"));
  EXPECT_THAT(error_of([&] { pool.take(f32, {4}, {1LL << 62}, 4, none); }), HasSubstr("spans too much memory"));
  EXPECT_THAT(error_of([&] { pool.take({.name = "x", .sample = {4}, .unit_axis = 1}, none); }), HasSubstr("no axis 1"));
}

TEST(Operands, SparseOnesUseEveryLegalNibble) {
  Pool pool(Device::reference());
  const testkit::SparseOperand a =
      testkit::sparse(pool, {.type = f16, .sample = {8, 32}}, {.type = i8, .sample = {8, 8}, .unit_axis = 0});
  const Numbers values = pool.device().read_values(a.values);
  const std::vector<std::byte> bytes = pool.device().read(a.meta);
  Numbers dense(8 * 64);
  std::set<int> nibbles;
  for (int group = 0; group < 8 * 16; ++group) {
    const int nibble = std::to_integer<int>(bytes[group / 2]) >> (group % 2 * 4) & 15;
    nibbles.insert(nibble);
    dense[4 * group + nibble % 4] = values[2 * group];
    dense[4 * group + nibble / 4] = values[2 * group + 1];
  }
  EXPECT_THAT(nibbles, ElementsAre(0x4, 0x8, 0x9, 0xC, 0xD, 0xE));
  EXPECT_EQ(a.dense, dense);
}

TEST(Operands, ScaledOnesHaveTheShapesOfTheirMode) {
  Pool pool(Device::reference());
  const auto scales = [&](const char* mode, testkit::Side side) {
    return testkit::scaled(pool, {.type = e4m3, .sample = {130, 260}, .scaling = {{mode}}}, side).scales.str();
  };
  EXPECT_EQ(scales("row", testkit::Side::a) + scales("row", testkit::Side::b), "f32 (130, 1)f32 (1, 260)");
  EXPECT_EQ(scales("block128", testkit::Side::a) + scales("block128", testkit::Side::b), "f32 (130, 3)f32 (2, 3)");
  EXPECT_EQ(scales("mx32", testkit::Side::a) + scales("nv16", testkit::Side::b), "f32 (130, 9)f32 (9, 260)");
  EXPECT_THAT(error_of([&] { scales("mx16", testkit::Side::a); }), HasSubstr("has the mode 'mx16'"));
}

TEST(Operands, ScalesLieWhereTheirOrderSays) {
  constexpr int batch = 2, k = 80, n = 130;
  Pool pool(Device::reference());
  for (const bool swizzled : {false, true}) {
    const OperandSpec spec{
        .type = e2m1, .sample = {batch, k, n}, .unit_axis = 1, .scaling = {{"nv16", e4m3, swizzled}}};
    const testkit::ScaledOperand b = testkit::scaled(pool, spec, testkit::Side::b);
    // Swizzled, the axes are batch, 128 rows, 4 blocks, row % 32, row / 32 and block.
    const TensorView tiles = b.scales.restrided({batch, 2, 2, 32, 4, 4}, {2048, 1024, 512, 16, 4, 1});
    Numbers dense = pool.device().read_values(b.elements);
    for (int at = 0; at < batch * k * n; ++at) {
      const int row = at % n, block = at / n % k / 16, member = at / n / k;
      TensorView scale = swizzled ? tiles : b.scales;
      for (const int index : swizzled ? std::vector{member, row / 128, block / 4, row % 32, row % 128 / 32, block % 4}
                                      : std::vector{member, block, row}) {
        scale = scale.indexed(0, index);
      }
      dense[at] *= pool.device().read_values(scale)[0];
    }
    EXPECT_EQ(b.dense, dense);
    const auto is_nan = [](double value) { return std::isnan(value); };
    EXPECT_EQ(std::ranges::count_if(pool.device().read_values(b.scales), is_nan), swizzled ? 4096 - batch * n * 5 : 0);
  }
}

TEST(Calls, FollowTheirDescriptionAndTheirSeed) {
  const ops::Description description{{{"a", f16, {50, 8}},
                                      {"b", f16, {4, 8, 9}, Role::input, 1, 2},
                                      {"offs", i32, {4}, Role::group_ends},
                                      {"out", f32, {3, 5, 7}, Role::output, 1, 4, {}, /*is_list=*/true}},
                                     {{"alpha", 2}}};
  Pool pool(Device::reference(), 7), twin(Device::emulator(), 7);
  const ops::Arguments made = testkit::arguments(pool, description), again = testkit::arguments(twin, description);
  EXPECT_EQ(made.keywords.given(), description.keywords.given());
  for (int place = 0; place < 4; ++place) {
    EXPECT_EQ(made.operands[place].name, description.operands[place].name);
    const Numbers values = twin.device().read_values(again.operands[place].members.back());
    EXPECT_EQ(testkit::mismatch(pool.device(), made.operands[place].members.back(), values), "");
  }
  const Numbers ends = pool.device().read_values(made.operands[2].members[0]);
  EXPECT_TRUE(std::ranges::is_sorted(ends) && ends.back() == 50);
  const ops::Operand& list = made.operands[3];
  ASSERT_TRUE(list.is_list && list.members.size() == 3);
  EXPECT_EQ(list.members[2].str(), "f32 (5, 7)");
  EXPECT_EQ(list.members[2].stride(0), 1);
}

TEST(Comparison, LetsNoElementOff) {
  const Device device = Device::reference();
  const auto compare = [&](double got, double wanted, testkit::Tolerance tolerance = {}, DType type = f16) {
    return testkit::mismatch(device, device.array_of(type, {2, 2}, Numbers{0, 0, got, 0}), Numbers{0, 0, wanted, 0},
                             tolerance);
  };
  EXPECT_EQ(compare(1, 2), "1 of the elements of f16 (2, 2) is wrong; the first, at (1, 0), is 1 and not 2");
  EXPECT_EQ(compare(2048, 2049) + compare(NAN, NAN) + compare(infinity, infinity) + compare(-0.0, 0), "");
  EXPECT_EQ(compare(1, 2, {.absolute = 1}) + compare(1, 2, {.relative = 0.5}), "");
  EXPECT_NE(compare(1, 2, {0.4, 0.25}), "");
  const testkit::Tolerance any{infinity, 1};
  for (const auto& [got, wanted] : {std::pair<double, double>(NAN, 1), {1, NAN}, {infinity, 1}, {1, infinity}}) {
    EXPECT_NE(compare(got, wanted, any), "") << got << " for " << wanted;
  }
  EXPECT_NE(compare(127, 300, {}, i8), "");
  EXPECT_THAT(testkit::mismatch(device, device.array(f32, {3}), Numbers{0, 0}), HasSubstr("but 2 are wanted"));
}

}  // namespace
}  // namespace kiln::testing_host
