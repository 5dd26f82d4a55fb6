// `clamp`, `floor_mod`, `pow`, `isnan`, `sigmoid`, `fast_tanh` and random numbers, against the host and published
// values.
#include <algorithm>
#include <cmath>

#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;
using ::testing::HasSubstr;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Not;
using ::testing::Pointwise;

namespace {

class ScalarFunctions : public InOneBlock {
 protected:
  // `function` of each of the values, as `type`.
  Numbers map(DType type, const Numbers& values, const std::function<Value(Value)>& function) {
    const int count = static_cast<int>(values.size());
    return run(64, {type, {count}}, values, {f64, {count}}, [&](Tensor X, Tensor Y) {
      for (Value i : parallel(count)) Y(i) = function(X(i));
    });
  }
};
KILN_ON_EACH_DEVICE(ScalarFunctions);

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

TEST_P(ScalarFunctions, ClampAndIsnan) {
  const Numbers x{-infinity, -3, 0.5, 7, not_a_number};
  EXPECT_EQ(map(f16, x, [](Value v) { return clamp(v, -1, 2); }), (Numbers{-1, -1, 0.5, 2, -1}));
  EXPECT_EQ(map(u8, {0, 9, 200}, [](Value v) { return clamp(v, 3, 130); }), (Numbers{3, 9, 130}));
  for (const DType type : {f32, e5m2})
    EXPECT_EQ(map(type, x, [](Value v) { return isnan(v); }), (Numbers{0, 0, 0, 0, 1}));
  EXPECT_EQ(map(i32, {-1, 0}, [](Value v) { return isnan(v); }), (Numbers{0, 0}));
}

TEST_P(ScalarFunctions, FloorModHasTheSignOfItsDivisor) {
  const Numbers x{-2147483648.0, -7, -6, 0, 7, 2147483647};
  EXPECT_EQ(map(i32, x, [](Value v) { return floor_mod(v, 3); }), (Numbers{1, 2, 0, 0, 1, 1}));
  EXPECT_EQ(map(i32, x, [](Value v) { return floor_mod(v, 4); }), (Numbers{0, 1, 2, 0, 3, 3}));
  EXPECT_EQ(map(i8, {-128, -3, 3, 127}, [](Value v) { return floor_mod(7, v); }), (Numbers{-121, -2, 1, 7}));
  EXPECT_EQ(map(f32, {-2.5, 2.5, -4}, [](Value v) { return floor_mod(v, 2); }), (Numbers{1.5, 0.5, 0}));
  static_assert(floor_mod(-7, 3) == 2 && floor_mod(7, -3) == -2 && floor_mod(-6, 3) == 0);
}

TEST_P(ScalarFunctions, PowFollowsC) {
  const Numbers x{-2, 0, 1, 4, infinity};
  EXPECT_THAT(map(f16, x, [](Value v) { return pow(v, 3); }),
              Pointwise(NanSensitiveDoubleEq(), Numbers{-8, 0, 1, 64, infinity}));
  EXPECT_THAT(map(f64, x, [](Value v) { return pow(v, -0.5); }),
              Pointwise(NanSensitiveDoubleEq(), Numbers{not_a_number, infinity, 1, 0.5, 0}));
  EXPECT_THAT(map(i32, {-1, 10}, [](Value v) { return pow(2, v); }),
              Pointwise(::testing::DoubleNear(1e-3), Numbers{0.5, 1024}));
}

TEST_P(ScalarFunctions, FastTanhAndSigmoidKeepTheirBounds) {
  Numbers x{-infinity, infinity, -1e30, 1e30, 0};
  for (int at = 0; at < 2000; ++at)
    x.push_back(static_cast<float>(std::exp2(-20 + at * 0.013) * (at % 2 == 0 ? 1 : -1)));
  const Numbers tangents = map(f32, x, [](Value v) { return fast_tanh(v); });
  const Numbers shares = map(f32, x, [](Value v) { return sigmoid(v); });
  for (std::size_t at = 0; at < x.size(); ++at) {
    ASSERT_NEAR(tangents[at], std::tanh(x[at]), 0x1p-11 * std::abs(std::tanh(x[at]))) << x[at];
    const double share = 1 / (1 + std::exp(-x[at])), ulps = 6 + 1.3 * std::min(std::abs(x[at]), 100.0);
    ASSERT_NEAR(shares[at], share, ulps * 0x1p-23 * share) << x[at];
  }
}

TEST(FastTanh, IsOneInstructionOnEachTarget) {
  const Kernel squash = one_block(32, {f32, {32}}, {f32, {32}}, [](Tensor X, Tensor Y) {
    for (Value i : parallel(32)) Y(i) = fast_tanh(X(i));
  });
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    for (const bool precise : {false, true}) {
      EXPECT_THAT(compile(Kernel::from_mlir(squash.mlir()), arch, {.precise = precise}).ptx(),
                  ::testing::AllOf(HasSubstr("tanh.approx.f32"), Not(HasSubstr("ex2"))));
    }
  }
}

// The known answers of Random123, as counter, key and result.
TEST_P(ScalarFunctions, RandomBitsArePhilox) {
  const Numbers given{0,          0,          0,          0,          0,          0,           //
                      0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff,  //
                      0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0};
  const Numbers wanted{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8, 0x6627e8 * 0x1p-24,  //
                       0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd, 0x408f27 * 0x1p-24,  //
                       0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1, 0xd16cfe * 0x1p-24};
  EXPECT_EQ(run(32, {u32, {3, 6}}, given, {f64, {3, 5}},
                [](Tensor X, Tensor Y) {
                  for (Value i : parallel(3)) {
                    auto pair = [&](int first) { return cast(u64, X(i, first + 1)) << 32 | X(i, first); };
                    const Value seed = pair(4), counter = pair(0), stream = pair(2);
                    for (int word = 0; const Value& bits : random_bits(seed, counter, stream)) Y(i, word++) = bits;
                    Y(i, 4) = random_uniform(seed, counter, stream);
                  }
                }),
            wanted);
}

TEST_P(ScalarFunctions, RandomUniformFillsItsRangeEvenly) {
  constexpr int count = 4096, bins = 8;
  const Numbers drawn = run(128, {i32, {1}}, {7}, {f32, {count}}, [](Tensor X, Tensor Y) {
    for (Value i : parallel(count)) Y(i) = random_uniform(X(0), i);
  });
  for (int bin = 0; bin < bins; ++bin)
    EXPECT_NEAR(std::ranges::count_if(drawn, [&](double u) { return std::floor(u * bins) == bin; }), 512, 85);
}

// clang-format off
TEST(Mistakes, ScalarFunctions) {
  EXPECT_REFUSED("this divides by zero", Y(0) = floor_mod(X(0), 0));
  EXPECT_REFUSED("floor_mod does not apply to booleans", Y(0) = floor_mod(X(0) > 0, X(1) > 0));
  EXPECT_REFUSED("the literal 300 does not fit u8", Y(0) = clamp(cast(u8, X(0)), 0, 300));
  EXPECT_REFUSED("a random seed must be an integer, but is f32", Y(0) = random_uniform(0.5, X(0)));
  EXPECT_REFUSED("a random counter must be an integer, but is f64", Y(0) = random_bits(1, Y(1))[0]);
  EXPECT_REPORTED("this divides by zero", Y(0) = floor_mod(X(1), X(0)));
}
// clang-format on

}  // namespace
