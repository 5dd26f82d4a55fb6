// The options of reductions, the author's combiners and `cumsum`, against the host; and the barriers that they take.
#include <cmath>

#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;

namespace {

class Reductions : public InOneBlock {};
KILN_ON_EACH_DEVICE(Reductions);

Numbers folded(const Numbers& x, const Shape& shape, int axis, double start, double (*step)(double, double)) {
  Numbers results;
  for_each_line(shape, axis, [&](const std::vector<int>& line) {
    double& result = results.emplace_back(start);
    for (const int at : line) result = step(result, x[at]);
  });
  return results;
}

TEST_P(Reductions, AccumulateAndTakeMagnitudes) {
  const Shape shape{70, 37};
  Numbers x = numbers(sizes(shape), 127);
  x[5] = -128;
  for (const int axis : {0, 1}) {
    const int rest = shape[1 - axis];
    Numbers wanted;
    for (const Numbers& part :
         {folded(x, shape, axis, 9, [](double a, double b) { return a + b; }),
          folded(x, shape, axis, 0, [](double a, double b) { return a + std::abs(b); }),
          folded(x, shape, axis, 125, [](double a, double b) { return std::max(a, std::abs(b)); }),
          folded(x, shape, axis, -120, [](double a, double b) { return std::min(a, b); })})
      wanted.insert(wanted.end(), part.begin(), part.end());
    EXPECT_EQ(run(128, {i8, shape}, x, {f64, {4, rest}},
                  [&](Tensor X, Tensor Y) {
                    const Tile from = loaded(X, shape);
                    const std::array to{fragment(i32, {rest}), alloc_shared(f32, {rest}), fragment(u8, {rest}),
                                        alloc_shared(f16, {rest})};
                    fill(to[0], 9);
                    fill(to[2], 125);
                    fill(to[3], -120);
                    reduce_sum(from, to[0], axis, {.accumulate = true});
                    reduce_sum(from, to[1], axis, {.abs = true});
                    reduce_max(from, to[2], axis, {.accumulate = true, .abs = true});
                    reduce_min(from, to[3], axis, {.accumulate = true});
                    for (int row = 0; const Tile& each : to) copy(each, Y.at(row++, 0));
                  }),
              wanted);
  }
}

// Each thread keeps a share of such a total, so no trip waits for the others.
TEST_P(Reductions, ARunningTotalIsScaledInEachTrip) {
  const Shape shape{3, 300};
  const Numbers x = numbers(sizes(shape), 9);
  Numbers wanted = folded(x, shape, 1, 0, [](double a, double b) { return a + b; });
  for (double& sum : wanted) sum *= (1 * 0.5 + 1) * 0.25 + 1;
  const auto body = [&](Tensor X, Tensor Y) {
    const Tile from = loaded(X, shape), part = fragment(f32, {3}), total = fragment(f32, {3});
    clear(total);
    for (const Value trip : serial(3)) {
      reduce_sum(from, part, 1);
      for (const Value i : parallel(3)) total(i) = total(i) * select(trip < 2, cast(f32, 0.5), 0.25) + part(i);
    }
    copy(total, Y.at(0));
  };
  EXPECT_EQ(run(128, {f32, shape}, x, {f32, {3}}, body), wanted);
  const Kernel traced = one_block(128, {f32, shape}, {f32, {3}}, body);
  EXPECT_THAT(compile(traced, "sm_80").source(), testing::HasSubstr("total_shares"));
  EXPECT_THAT(compile(traced, "sm_80", {.precise = true}).source(), testing::Not(testing::HasSubstr("_shares")));
}

// Apart, the first row's shares would overflow though they cancel, and a zero of the second would meet an infinity.
TEST_P(Reductions, ARunningTotalMayGrowWithoutBound) {
  Numbers x(256);
  std::tie(x[0], x[127], x[128]) = std::tuple(0x1p100, -0x1p100, 1);
  EXPECT_EQ(run(128, {f32, {2, 128}}, x, {f32, {2}},
                [](Tensor X, Tensor Y) {
                  const Tile from = loaded(X, {2, 128}), part = fragment(f32, {2}), total = fragment(f32, {2});
                  clear(total);
                  for (const Value trip : serial(2)) {
                    reduce_sum(from, part, 1);
                    for (const Value i : parallel(2))
                      total(i) = total(i) * exp2(cast(f32, trip * (i + 1) * 100)) + part(i);
                  }
                  copy(total, Y.at(0));
                }),
            (Numbers{0, HUGE_VAL}));
}

// 2049 is no f16, so a sum that was rounded before the old value joined it would give 2048.
TEST_P(Reductions, AnAccumulatedSumRoundsOnce) {
  EXPECT_EQ(run(32, {f16, {2}}, {2048, 1}, {f16, {1}},
                [](Tensor X, Tensor Y) {
                  const Tile sum = fragment(f16, {1});
                  fill(sum, 1);
                  reduce_sum(loaded(X, {2}), sum, 0, {.accumulate = true});
                  copy(sum, Y.at(0));
                }),
            Numbers{2050});
}

TEST_P(Reductions, TakeTheAuthorsCombiner) {
  const Shape shape{5, 301};
  Numbers x = numbers(sizes(shape), 40);
  for (double& value : x) value = 2 * std::abs(value) + 1;
  x[0] = 101;
  for (const int axis : {0, 1}) {
    const int rest = shape[1 - axis];
    EXPECT_EQ(run(96, {i32, shape}, x, {i32, {rest}},
                  [&](Tensor X, Tensor Y) {
                    const Tile products = fragment(i32, {rest});
                    const Value prime = X(0, 0) + 2;
                    fill(products, 3);
                    reduce(loaded(X, shape), products, axis, 1, [&](Value a, Value b) { return a * b % prime; },
                           {.accumulate = true});
                    copy(products, Y.at(0));
                  }),
              folded(x, shape, axis, 3, [](double a, double b) { return std::fmod(a * b, 103); }));
  }
}

// A constant factor may move behind a maximum, but not behind a combiner.
TEST_P(Reductions, ACombinerSeesScaledElements) {
  EXPECT_EQ(run(32, {f32, {3}}, {1, 2, 3}, {f32, {3}},
                [](Tensor X, Tensor Y) {
                  const Tile x = fragment(f32, {3}), product = fragment(f32, {1});
                  for (Value i : parallel(3)) x(i) = X(i) * 2;
                  reduce(x, product, 0, 1, [](Value a, Value b) { return a * b; });
                  for (Value i : parallel(3)) x(i) = x(i) - product(0);
                  copy(x, Y.at(0));
                }),
            (Numbers{-46, -44, -42}));
}

// Some trips skip the reduction, so the halves of its buffer cannot follow the trip's number.
void sum_rows(const Tensor& from, const Tensor& to) {
  const Tile total = fragment(i32, {1});
  clear(total);
  for (Value row : serial(from.extent(0))) {
    if_(row % 3 != 1, [&] { reduce_sum(loaded(from.slice(row, all), {512}), total, 0, {.accumulate = true}); });
  }
  copy(total, to.at(0));
}

TEST_P(Reductions, CrossWarpsTripAfterTrip) {
  const Numbers x = numbers({9, 512}, 50);
  double wanted = 0;
  for (int at = 0; at < 9 * 512; ++at) wanted += at / 512 % 3 != 1 ? x[at] : 0;
  EXPECT_EQ(run(128, {i32, {9, 512}}, x, {i32, {1}}, sum_rows), Numbers{wanted});
}

TEST(Barriers, OneForEachReductionOrScanAcrossWarps) {
  const Kernel in_a_row = one_block(256, {f32, {2048}}, {f32, {2048}}, [](Tensor X, Tensor Y) {
    const Tile x = loaded(X, {2048}), one = fragment(f32, {1});
    reduce_sum(x, one, 0);
    reduce_max(x, one, 0, {.accumulate = true, .abs = true});
    reduce(x, one, 0, 1, [](Value a, Value b) { return a * b; }, {.accumulate = true});
    cumsum(x, x, 0);
    for (Value i : parallel(2048)) Y(i) = x(i) / one(0);
  });
  const Kernel within_warps = one_block(128, {f32, {8, 128}}, {f32, {8, 128}}, [](Tensor X, Tensor Y) {
    const Tile x = loaded(X, {8, 128});
    cumsum(x, x, 1);
    copy(x, Y.at(0, 0));
  });
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    EXPECT_EQ(barriers_in(one_block(128, {i32, {9, 512}}, {i32, {1}}, sum_rows), arch), 1);
    EXPECT_EQ(barriers_in(in_a_row, arch), 4);
    EXPECT_EQ(barriers_in(within_warps, arch), 0);
  }
  EXPECT_THAT(compile(in_a_row, "sm_80").report(), testing::ContainsRegex("running sums of .* 0, with a barrier\n"));
  EXPECT_THAT(compile(within_warps, "sm_80").report(), testing::ContainsRegex("running sums of .* along axis 1\n"));
}

TEST_P(Reductions, CumsumCrossesAnyLayout) {
  struct Case {
    Shape shape;
    int axis, threads;
    DType type;
    std::optional<FragmentLayout> layout = {};
  };
  // Registers, lanes and warps by turns along the axis.
  const FragmentLayout mixed{
      {{3, 0, 2}, {2, 0, 48}, {2, 0, 192}}, {{2, 0, 1}, {4, 0, 12}, {2}, {2, 0, 96}}, {{2, 0, 6}, {2}}};
  for (const Case& each : {Case{{2048}, 0, 128, f32}, Case{{1001}, 0, 96, i64}, Case{{33, 70}, 0, 128, i32},
                           Case{{3, 50, 6}, 1, 64, i16}, Case{{7, 100}, 1, 32, f64}, Case{{380}, 0, 128, f32, mixed}}) {
    const Numbers x = numbers(sizes(each.shape), 20);
    Numbers wanted(x.size());
    for_each_line(each.shape, each.axis, [&](const std::vector<int>& line) {
      for (double sum = 0; const int at : line) wanted[at] = sum += x[at];
    });
    const Side side{each.type, each.shape};
    EXPECT_EQ(run(each.threads, side, x, side,
                  [&](Tensor X, Tensor Y) {
                    const Tile sums = fragment(each.type, each.shape, {.layout = each.layout});
                    copy(start_of(X), sums);
                    cumsum(sums, sums, each.axis);
                    copy(sums, start_of(Y));
                  }),
              wanted)
        << size_of(each.shape) << " elements";
  }
}

Tile one(DType type = i32) { return fragment(type, {1}); }

// clang-format off
TEST(Mistakes, Reductions) {
  EXPECT_REFUSED("is read before anything has written it", reduce_sum(loaded(X, {8}), one(), 0, {.accumulate = true}));
  EXPECT_REFUSED("booleans cannot hold sums", Tile t = one(boolean); clear(t); reduce_sum(loaded(X, {8}), t, 0, {.accumulate = true}));
  EXPECT_REFUSED("reduce needs the shape {1} for its result", reduce(loaded(X, {8}), fragment(i32, {2}), 0, 0, std::plus()));
  EXPECT_REFUSED("the literal -1 does not fit u8", reduce(loaded(X, {8}), one(u8), 0, -1, std::bit_and()));
  EXPECT_REFUSED("this combiner holds nothing", reduce(loaded(X, {8}), one(), 0, 0, nullptr));
  EXPECT_REFUSED("may hold only arithmetic", reduce(loaded(X, {8}), one(), 0, 0, [&](Value a, Value b) { return a + X(b); }));
  EXPECT_REFUSED("may hold only arithmetic", reduce(loaded(X, {8}), one(), 0, 0, [](Value a, Value b) { Var v = var(i32, a); if_(b > a, [&] { v = b; }); return Value(v); }));
  EXPECT_REFUSED("cannot assign a Var", Var v = var(i32, 0); reduce(loaded(X, {8}), one(), 0, 0, [&](Value a, Value b) { v = a; return a + b; }));
  EXPECT_REPORTED("this divides by zero", reduce(loaded(X, {8}), one(), 0, 1, [](Value a, Value b) { return a / b; }));
}
// clang-format on

}  // namespace
