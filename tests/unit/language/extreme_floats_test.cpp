// Floats at the ends of their ranges, where fusing, flushing and dropping a sign would show.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
using Exponent = std::function<Value(Value score, Value peak)>;

class ExtremeFloats : public OnEachDevice {
 protected:
  static constexpr int rows = 64, columns = 64;

  // In each row the first `row + 1` scores are equal, and the rest are so much less that they count for nothing.
  std::string softmax(const std::function<Value(Value)>& scaled, const Exponent& weight, bool fused = true) {
    const Kernel traced = kernel("softmax", [&] {
      const Tensor x = input("X", f32, {rows, columns}), y = output("Y", f32, {rows, columns});
      grid({1}, 128);
      // Exponents are fused only where a thread holds many of a row.
      const FragmentLayout half_rows{{{32, 1, 1}}, {{2, 1, 32}, {16, 0, 1}}, {{4, 0, 16}}};
      const Tile score = fragment(f32, {rows, columns}, {.layout = half_rows}), peak = fragment(f32, {rows}),
                 sum = fragment(f32, {rows});
      for (auto [i, j] : parallel(rows, columns)) score(i, j) = scaled(x(i, j));
      reduce_max(score, peak, 1);
      for (auto [i, j] : parallel(rows, columns)) score(i, j) = weight(score(i, j), peak(i));
      reduce_sum(score, sum, 1);
      for (auto [i, j] : parallel(rows, columns)) y(i, j) = score(i, j) / sum(i);
    });
    EXPECT_EQ(compile(traced, "sm_80").source().find("math_fma") != std::string::npos, fused);
    const Numbers peaks{0, 3, -3000, 3300, 3500, 20000, 4e8, -1e10, 1e30, -1e30, -1e38, FLT_MAX, -FLT_MAX};
    Numbers x, wanted;
    for (int row = 0; row < rows; ++row) {
      const double peak = peaks[row % peaks.size()];
      for (int column = 0; column < columns; ++column) {
        x.push_back(column <= row ? peak : peak - 1000 - std::abs(peak) / 2);
        wanted.push_back(column <= row ? 1.0 / (row + 1) : 0);
      }
    }
    const TensorView y = blank(f32, {rows, columns});
    device().compile(traced)(holding(f32, {rows, columns}, x), y);
    return mismatch(y, wanted, {.absolute = 1e-12, .relative = 1e-5});
  }
};

TEST_P(ExtremeFloats, AStableSoftmaxStaysStable) {
  const auto scaled = [](Value x) { return x * 0.3; };
  EXPECT_EQ(softmax(scaled, [](Value x, Value peak) { return exp(x - peak); }), "");
  EXPECT_EQ(softmax(scaled, [](Value x, Value peak) { return exp2(x - peak); }), "");
  EXPECT_EQ(softmax(scaled, [](Value x, Value peak) { return exp2((x - peak) * std::numbers::log2e); }), "");
  EXPECT_EQ(softmax(scaled, [](Value x, Value peak) { return exp(-peak + x); }, false), "");
  EXPECT_EQ(softmax([](Value x) { return x; }, [](Value x, Value peak) { return exp2(x * 0.7 - peak * 0.7); }), "");
}

TEST_P(ExtremeFloats, EqualProductsCancel) {
  const Kernel traced = kernel("cancel", [] {
    const Tensor x = input("X", f32, {2}), y = output("Y", f32, {2});
    grid({1}, 32);
    y(0) = x(0) * 0.3 - x(1) * 0.3;
    y(1) = x(0) * x(1) + -(x(1) * x(1));
  });
  const TensorView y = blank(f32, {2});
  device().compile(traced)(holding(f32, {2}, {1.234567e18, 1.234567e18}), y);
  EXPECT_EQ(mismatch(y, {0, 0}), "");
}

TEST_P(ExtremeFloats, AtomicsKeepSubnormals) {
  const Kernel traced = kernel("gather", [] {
    const Tensor x = input("X", f32, {64}), y = inout("Y", f32, {3, 64});
    grid({3}, 64);
    const Tile held = fragment(f32, {64}), shared = alloc_shared(f32, {64});
    copy(x.at(0), held);
    clear(shared);
    for (const Value i : parallel(64)) atomic_add(y(0, i), x(i));
    atomic_add(y.at(1, 0), held);
    for (const Value i : parallel(128)) atomic_add(shared(i / 2), x(i / 2));
    atomic_add(y.at(2, 0), shared);
  });
  Numbers x, start, wanted;
  for (int at = 0; at < 64; ++at) x.push_back(std::ldexp(at % 2 == 0 ? 1 : -1, -149 + at / 4 * 3));
  for (const int times : {3, 3, 6}) {
    for (const double each : x) {
      start.push_back(each);
      wanted.push_back(each * (times + 1));
    }
  }
  const TensorView y = holding(f32, {3, 64}, start);
  device().compile(traced)(holding(f32, {64}, x), y);
  EXPECT_EQ(mismatch(y, wanted), "");
}

TEST_P(ExtremeFloats, AScaleTakesTheMagnitude) {
  const Kernel traced = kernel("scales", [] {
    const Tensor x = input("X", f32, {4}), y = output("Y", f32, {4});
    grid({1}, 32);
    for (const Value i : parallel(4)) y(i) = cast(e8m0, x(i));
  });
  const TensorView y = blank(f32, {4});
  device().compile(traced)(holding(f32, {4}, {-8, -0.25, -infinity, -0.0}), y);
  EXPECT_EQ(mismatch(y, {8, 0.25, 0x1p127, 0x1p-127}), "");
}

KILN_ON_EACH_DEVICE(ExtremeFloats);

}  // namespace
}  // namespace kiln::testing_host
