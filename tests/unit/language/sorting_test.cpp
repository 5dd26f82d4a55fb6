// `sort` and `top_k`, against the host's sort.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;

namespace {

struct Case {
  DType type;
  Shape shape;
  int axis, kept, threads;
  bool descending, with_places = true;

  Shape result_shape() const {
    Shape result = shape;
    result[axis] = kept;
    return result;
  }

  // Y holds the values, and then their places.
  Side out() const {
    Shape both = result_shape();
    both.insert(both.begin(), with_places ? 2 : 1);
    return {f64, both};
  }

  void operator()(const Tensor& in, const Tensor& out) const {
    const Tile from = loaded(in, shape), to = fragment(type, result_shape()), places = fragment(i32, result_shape());
    if (kept == shape[axis]) {
      with_places ? sort(from, to, places, axis, {descending}) : sort(from, to, axis, {descending});
    } else {
      with_places ? top_k(from, to, places, axis, {!descending}) : top_k(from, to, axis, {!descending});
    }
    Shape start(out.rank(), 0);
    copy(to, out.at(start));
    start[0] = 1;
    if (with_places) copy(places, out.at(start));
  }

  Numbers wanted(const Numbers& x) const {
    auto rank = [&](double value) {
      const double sign = descending ? -1 : 1;
      return std::isnan(value) ? std::tuple(1, 0.0, 0.0) : std::tuple(0, sign * value, sign * std::copysign(1, value));
    };
    std::vector<std::vector<int>> targets;
    for_each_line(result_shape(), axis, [&](const std::vector<int>& line) { targets.push_back(line); });
    Numbers results(size_of(out().shape));
    auto target = targets.begin();
    for_each_line(shape, axis, [&](const std::vector<int>& line) {
      std::vector<int> order(line.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int place) { return std::pair(rank(x[line[place]]), place); });
      for (int next = 0; const int at : *target++) {
        if (with_places) results[size_of(result_shape()) + at] = order[next];
        results[at] = x[line[order[next++]]];
      }
    });
    return results;
  }
};

class Sorting : public InOneBlock {
 protected:
  void check(const Case& each, const Numbers& x) {
    EXPECT_THAT(run(each.threads, {each.type, each.shape}, x, each.out(), each),
                ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), each.wanted(x)))
        << each.kept << " of " << each.shape[each.axis] << " " << dtype_name(each.type);
  }
  // There are few different values, and so many ties.
  void check(const Case& each) { check(each, numbers(sizes(each.shape), 100)); }
};
KILN_ON_EACH_DEVICE(Sorting);

TEST_P(Sorting, SortsWithinWarps) {
  check({f32, {8, 128}, 1, 128, 128, false});
  check({i8, {5, 77}, 1, 77, 32, true});
  check({f16, {19, 64}, 0, 19, 32, true, false});
  check({i32, {3, 1}, 1, 1, 32, false});
}

TEST_P(Sorting, SortsAcrossWarps) {
  check({f32, {1024}, 0, 1024, 128, true});
  check({i64, {700}, 0, 700, 96, false});
  check({bf16, {2, 45, 6}, 1, 45, 160, false});
  check({f64, {300}, 0, 300, 128, true, false});
}

// Its keys are too many for a buffer of two halves.
TEST_P(Sorting, SortsALargeTile) { check({f32, {3000}, 0, 3000, 256, false}); }

TEST_P(Sorting, KeepsTheFirstK) {
  check({f32, {2374}, 0, 50, 256, true});
  check({f16, {4, 256}, 1, 8, 128, true});
  check({i32, {480}, 0, 300, 96, false});
  check({f64, {999}, 0, 1, 160, true});
  check({i16, {100, 8}, 0, 3, 64, false, false});
}

TEST_P(Sorting, PutsNansLastAndZerosInOrder) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Numbers x{0.0, nan, -infinity, -0.0, 2, -nan, infinity, 0.0, -2};
  for (const DType type : {f32, f16}) {
    for (const bool descending : {false, true}) check({type, {9}, 0, 9, 32, descending}, x);
  }
  check({e4m3, {4}, 0, 4, 32, true}, {-448, nan, 448, 0.5});
  check({e8m0, {4}, 0, 4, 32, true}, {0x1p-127, nan, 4, 0x1p127});
  check({u64, {4}, 0, 4, 32, false}, {0x1p63, 0, 0x1p32, 7});
  check({boolean, {4}, 0, 3, 32, true}, {0, 1, 0, 1});
}

TEST_P(Sorting, ConvertsFirstAndMayOverlap) {
  EXPECT_EQ(run(32, {f32, {4}}, {2.75, 2.25, -1, 9}, {i32, {2, 4}},
                [](Tensor X, Tensor Y) {
                  const Tile both = alloc_shared(i32, {2, 4}), values = both.slice(0, all);
                  sort(loaded(X, {4}), values, both.slice(1, all), 0);
                  top_k(values, values.slice(span(1, 2)), 0);
                  copy(both, Y.at(0, 0));
                }),
            (Numbers{-1, 9, 2, 9, 2, 0, 1, 3}));
}

// An `f64` and its place take two words, and these results want them in different threads.
TEST_P(Sorting, ValuesAndPlacesMayDifferInLayout) {
  const Case each{f64, {4, 64}, 1, 32, 32, true};
  const Numbers x = numbers({4, 64}, 20);
  EXPECT_EQ(run(32, {f64, {4, 64}}, x, each.out(),
                [](Tensor X, Tensor Y) {
                  const Tile values = fragment(f64, {4, 32}, {.layout = FragmentLayout{{{4, 0, 1}}, {{32, 1, 1}}}});
                  const Tile places =
                      fragment(i32, {4, 32}, {.layout = FragmentLayout{{{4, 1, 1}}, {{8, 1, 4}, {4, 0, 1}}}});
                  top_k(loaded(X, {4, 64}), values, places, 1);
                  copy(values, Y.at(0, 0, 0));
                  copy(places, Y.at(1, 0, 0));
                }),
            each.wanted(x));
}

TEST(Barriers, FewForASort) {
  auto barriers = [](Case each, const char* arch) {
    each.with_places = false;
    return barriers_in(one_block(each.threads, {each.type, each.shape}, {each.type, each.out().shape}, each), arch);
  };
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    EXPECT_EQ(barriers({f32, {8, 128}, 1, 128, 128, false}, arch), 0);
    // One for each step across four warps, and one for the result.
    EXPECT_EQ(barriers({f32, {1024}, 0, 1024, 128, false}, arch), 3 + 1);
    EXPECT_EQ(barriers({f32, {1024}, 0, 32, 128, false}, arch), 2 + 1);
  }
  const Case across{f32, {1024}, 0, 1024, 128, false, false};
  EXPECT_THAT(compile(one_block(128, {f32, {1024}}, {f32, across.out().shape}, across), "sm_80").report(),
              testing::HasSubstr("sort along axis 0, with barriers"));
}

// clang-format off
TEST(Mistakes, Sorting) {
  EXPECT_REFUSED("sort needs the shape {8} for its result, but it has {4}", sort(loaded(X, {8}), fragment(i32, {4}), 0));
  EXPECT_REFUSED("top_k cannot take 9 of 8 elements", top_k(loaded(X, {8}), fragment(i32, {9}), 0));
  EXPECT_REFUSED("top_k needs the shape {2, 3} for its result", top_k(loaded(X, {8}).reshape({2, 4}), fragment(i32, {1, 3}), 1));
  EXPECT_REFUSED("has no axis 1", top_k(loaded(X, {8}), fragment(i32, {2}), 1));
  EXPECT_REFUSED("top_k needs the shape {2} for its places", top_k(loaded(X, {8}), fragment(i32, {2}), fragment(i32, {8}), 0));
  EXPECT_REFUSED("i8 cannot hold the places 0 to 199", top_k(loaded(X, {200}), fragment(i32, {2}), fragment(i8, {2}), 0));
  EXPECT_REFUSED("f32 cannot hold the places", Tile t = loaded(X, {8}); sort(t, t, fragment(f32, {8}), 0));
  EXPECT_REFUSED("sort cannot be inside a parallel", Tile t = loaded(X, {8}); for (Value i : parallel(2)) sort(t.slice(span(i, 4)), t, 0));
  EXPECT_REFUSED("is read before anything has written it", Tile t = fragment(i32, {8}); sort(t, t, 0));
}
// clang-format on

}  // namespace
