// Indices, steps and windows at the ends of i32, against arithmetic in 64 bits.
#include <array>
#include <climits>
#include <iostream>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
using ExtremeIndices = OnEachDevice;

// X has its sizes only for the dims' sake.
Kernel flat_places() {
  return kernel("flat_places", [] {
    const Value m = dim("M"), n = dim("N"), chunk = scalar("chunk", i32);
    input("X", u8, {m, n});
    const Tensor y = output("Y", i64, {4, 3, 2});
    auto [block] = grid({4}, 32);
    for (const Value i : parallel(2)) {
      const Value at = block * chunk + i;
      y(block, 0, i) = at / n;
      y(block, 1, i) = at % n;
      y(block, 2, i) = select(at < m * n, m * n - at, -1);
    }
  });
}

TEST_P(ExtremeIndices, ProductsOfSizesDoNotWrap) {
  const Function f = device().compile(flat_places());
  for (const auto [m, n, chunk] :
       {std::array<std::int64_t, 3>{5, 7, 13}, {65536, 40000, 1 << 30}, {1 << 30, 1 << 30, INT_MAX}, {3, 3, INT_MIN}}) {
    Numbers wanted;
    for (std::int64_t place = 0; place < 24; ++place) {
      const std::int64_t at = place / 6 * chunk + place % 2;
      wanted.push_back(static_cast<double>(std::array{at / n, at % n, at < m * n ? m * n - at : -1}[place / 2 % 3]));
    }
    const TensorView y = blank(i64, {4, 3, 2});
    f(chunk, blank(u8, {1}).restrided({m, n}, {0, 0}), y);
    EXPECT_EQ(mismatch(y, wanted), "") << m << " by " << n;
  }
}

TEST_P(ExtremeIndices, LoopsCountLikeARange) {
  const Function f = device().compile(kernel("count", [] {
    const Value begin = scalar("begin", i32), end = scalar("end", i32), step = scalar("step", i32);
    const Tensor given = input("given", i32, {3}), y = output("Y", i32, {2, 2});
    grid({1}, 32);
    const auto count = [&](int row, Value from, Value to, Value by) {
      Var trips = var(i32, 0), last = var(i32, 0);
      for (const Value i : serial(from, to, by)) {
        trips += 1;
        last = i;
      }
      y(row, 0) = trips;
      y(row, 1) = last;
    };
    count(0, begin, end, step);
    count(1, given(0), given(1), given(2));
  }));
  for (const auto [begin, end, step] : {std::array<std::int64_t, 3>{1, 10, INT_MAX},
                                        {40, -1, -8},
                                        {0, 5, -1},
                                        {0, 5, 0},
                                        {INT_MAX - 5, INT_MAX, 4},
                                        {INT_MIN, INT_MAX, 1 << 30},
                                        {INT_MAX, INT_MIN, INT_MIN},
                                        {INT_MAX, -1, INT_MIN},
                                        {0, -1, INT_MIN},
                                        {0, INT_MIN, INT_MIN},
                                        {INT_MIN + 5, INT_MIN, -4}}) {
    double trips = 0, last = 0;
    for (std::int64_t i = begin; step != 0 && (step > 0 ? i < end : i > end); i += step, ++trips)
      last = static_cast<double>(i);
    const TensorView y = blank(i32, {2, 2});
    f(begin, end, step,
      holding(i32, {3}, {static_cast<double>(begin), static_cast<double>(end), static_cast<double>(step)}), y);
    EXPECT_EQ(mismatch(y, {trips, last, trips, last}), "") << begin << ", " << end << ", " << step;
  }
}

TEST_P(ExtremeIndices, TheLeastStepMayBeAConstant) {
  const Kernel traced = kernel("steps", [] {
    const Tensor y = inout("Y", i32, {3});
    grid({1}, 32);
    Var trip = var(i32, 0);
    for (const Value i : serial(INT_MAX, INT_MIN, INT_MIN)) {
      y(trip) = i;
      trip += 1;
    }
  });
  const TensorView y = holding(i32, {3}, {7, 7, 7});
  device().compile(traced)(y);
  EXPECT_EQ(mismatch(y, {INT_MAX, -1, 7}), "");
}

TEST_P(ExtremeIndices, TheGreatestIndexMayLeadBackIntoATensor) {
  const Function f = device().compile(kernel("back", [] {
    const Tensor x = input("X", f32, {22}), given = input("given", i32, {3}), y = output("Y", f32, {32});
    grid({1}, 32);
    const Tensor view = x.slice(span(given(0), given(1))).slice(span(given(2), 22));
    for (const Value i : parallel(32)) y(i) = view(i);
  }));
  const TensorView y = blank(f32, {32});
  f(holding(f32, {22}, Numbers(22, 3)), holding(i32, {3}, {15 - INT_MAX, INT_MAX, INT_MAX - 15}), y);
  Numbers wanted(32, 0);
  std::fill_n(wanted.begin(), 15, 3);
  EXPECT_EQ(mismatch(y, wanted), "");
}

TEST_P(ExtremeIndices, AFarViewReadsZeros) {
  const Function f = device().compile(kernel("window", [] {
    const Tensor x = input("X", f16, {dim("M"), 64}), given = input("given", i32, {2}), y = output("Y", f16, {16, 64});
    grid({1}, 128);
    const Tile tile = alloc_shared(f16, {16, 64});
    for ([[maybe_unused]] const Value trip : pipelined(2, 2)) {
      copy(x.slice(span(given(0), 30), all).at(given(1), 0), tile);
      copy(tile, y.at(0, 0));
    }
  }));
  const TensorView x = holding(f16, {40, 64}, Numbers(40 * 64, 1));
  for (const auto [start, row] : {std::array<double, 2>{INT_MIN, -3},
                                  {INT_MAX, 5},
                                  {INT_MAX, INT_MAX},
                                  {INT_MIN, INT_MIN},
                                  {2, INT_MAX},
                                  {20, 8}}) {
    Numbers wanted;
    for (int i = 0; i < 16; ++i) {
      const double inside = row + i;
      wanted.insert(wanted.end(), 64, inside >= 0 && inside < 30 && start + inside >= 0 && start + inside < 40 ? 1 : 0);
    }
    const TensorView y = blank(f16, {16, 64});
    f(x, holding(i32, {2}, {start, row}), y);
    EXPECT_EQ(mismatch(y, wanted), "") << start << " and " << row;
  }
}

// A kernel that stops takes its CUDA context with it, so each try has a process of its own.
void expect_stop(const std::function<void()>& run, const std::string& words) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_and_exit = [&] {
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    std::cerr << error_of(run);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(run_and_exit(), ::testing::ExitedWithCode(0), words);
}

TEST_P(ExtremeIndices, ABinOutOfRangeStopsTheKernelAtItsLine) {
  for (const bool multiplies : {false, true}) {
    int line = 0;
    const Function f = device().compile(kernel("histogram", [&] {
      const Tensor x = input("X", i32, {2}), y = output("Y", i32, {16}), z = inout("Z", f16, {64, 64});
      grid({1}, 128);
      const Tile bins = alloc_shared(i32, {16});
      clear(bins);
      line = __LINE__ + 1;
      for (const Value i : parallel(2)) atomic_add(bins(x(i)), 1);
      copy(bins, y.at(0));
      if (!multiplies) return;
      const Tile a = alloc_shared(f16, {64, 64}), c = fragment(f32, {64, 64});
      copy(z.at(0, 0), a);
      clear(c);
      gemm(a, a, c);
      copy(c, z.at(0, 0));
    }));
    const TensorView y = blank(i32, {16}), z = blank(f16, {64, 64});
    f(holding(i32, {2}, {15, 0}), y, z);
    EXPECT_EQ(mismatch(y, {1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}), "");
    expect_stop(
        [&] {
          f(holding(i32, {2}, {3, multiplies ? 16.0 : -1.0}), y, z);
          device().synchronize();
        },
        "extreme_indices_test.cpp:" + std::to_string(line) + ":.*out of range");
  }
}

// Each condition has a term whose bounds are loose, or one that wraps.
TEST_P(ExtremeIndices, AMaskHidesWhatItSaysNearTheEnds) {
  constexpr int length = 256;
  const Function f = device().compile(kernel("masks", [] {
    const Value start = scalar("start", i32), limit = scalar("limit", i32), trips = scalar("trips", i32);
    const Tensor y = output("Y", f32, {3, length});
    grid({1}, 32);
    for (const Value trip : serial(trips)) {
      const Value first = start + trip;
      for (const Value j : parallel(length)) y(0, j) = select(first + (-j ^ 3) < limit, 1.0F, 0.0F);
      for (const Value j : parallel(length)) y(1, j) = select(first + (j % 4 - j % 2) < limit, 1.0F, 0.0F);
      for (const Value j : parallel(length))
        y(2, j) = select(cast(i32, cast(u32, first) + cast(u32, j)) < limit, 1.0F, 0.0F);
    }
  }));
  for (const auto [start, limit] : {std::array{100, 0}, {100, 102}, {100, 1000}, {INT_MAX - 3, 0}}) {
    Numbers wanted;
    for (int place = 0; place < 3 * length; ++place) {
      const int j = place % length;
      const std::array at{start + (-j ^ 3), start + (j % 4 - j % 2), static_cast<int>(0U + start + j)};
      wanted.push_back(at[place / length] < limit ? 1 : 0);
    }
    const TensorView y = blank(f32, {3, length});
    f(start, limit, 1, y);
    EXPECT_EQ(mismatch(y, wanted), "") << start << " against " << limit;
  }
}

KILN_ON_EACH_DEVICE(ExtremeIndices);

TEST(WideIndices, AFixedVariantRefusesWhatCouldOverflow) {
  const Device device = Device::emulator();
  const Array one = device.array(u8, {1}), y = device.array(i64, {4, 3, 2});
  const auto why_not = [&](bool wide, std::int64_t size) {
    const CompileOptions options{.operands = {{"X", OperandFacts::no_axis, 1, false}}, .wide_indices = wide};
    return device.compile_fixed(flat_places(), options).why_not({1, one.restrided({size, size}, {0, 0}), y});
  };
  EXPECT_EQ(why_not(false, 40000), "");
  EXPECT_THAT(why_not(false, 46341), HasSubstr("could overflow i32"));
  EXPECT_EQ(why_not(true, 46341), "");
}

TEST(WideIndices, OneThatIsStoredMustFit) {
  const Kernel traced = kernel("square", [] {
    const Value n = scalar("n", i32);
    const Tensor y = output("Y", i32, {1});
    grid({1}, 32);
    y(0) = n * n;
  });
  for (const Device& device : {Device::reference(), Device::emulator()}) {
    const Array y = device.array(i32, {1});
    device.compile(traced)(46340, y);
    EXPECT_THAT(y.values(), ElementsAre(2147395600));
    EXPECT_THAT(error_of([&] { device.compile(traced)(46341, y); }), HasSubstr("overflows i32"));
  }
}

}  // namespace
}  // namespace kiln::testing_host
