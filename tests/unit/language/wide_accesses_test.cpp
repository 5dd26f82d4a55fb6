// Loads and stores that a lane does for its neighbours too, so that they are wide.
#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr int rows = 64, size = 32;

// Adds X times the identity to a shared copy of X, or only reads that copy.
std::function<void(Tensor, Tensor)> doubling(DType type, bool in_place) {
  return [=](const Tensor& X, const Tensor& Y) {
    const Tile a = loaded(X, {rows, size}, true), b = alloc_shared(f16, {size, size}), c = fragment(f32, {rows, size});
    const Tile kept = alloc_shared(type, {rows, size}), sums = in_place ? kept : alloc_shared(type, {rows, size});
    copy(a, kept);
    for (auto [i, j] : parallel(size, size)) b(i, j) = select(i == j, 1, 0);
    clear(c);
    gemm(a, b, c);
    for (auto [i, j] : parallel(rows, size)) sums(i, j) = cast(f32, kept(i, j)) + c(i, j);
    copy(sums, start_of(Y));
  };
}

class WideAccesses : public InOneBlock {};
KILN_ON_EACH_DEVICE(WideAccesses);

TEST_P(WideAccesses, NoLaneReadsWhatAnotherWritesInPlace) {
  Numbers x, wanted;
  for (int at = 0; at < rows * size; ++at) {
    x.push_back(at % 7 % 4);
    wanted.push_back(2 * x.back());
  }
  for (const DType type : {u4, i8, e4m3, f16}) {
    EXPECT_EQ(run(128, {f16, {rows, size}}, x, {f32, {rows, size}}, doubling(type, true)), wanted) << dtype_name(type);
  }
}

// Four lanes take turns along a row, with `length` elements each.
TEST_P(WideAccesses, RunsOfAnyLengthAreStoredWhereTheyBelong) {
  const std::vector<std::pair<DType, int>> runs = {{f32, 1}, {bf16, 2}, {bf16, 3}, {u8, 4}, {u8, 5}, {u8, 6}, {u4, 10}};
  for (const auto& [type, length] : runs) {
    const Side side{type, {8, 32 * length}};
    const FragmentLayout layout{{{length, 1, 1}, {8, 1, 4 * length}}, {{4, 1, length}, {8, 0, 1}}, {}};
    Numbers x(size_of(side.shape));
    for (int at = 0; at < std::ssize(x); ++at) x[at] = at % 13;
    const auto pass_through = [&](const Tensor& X, const Tensor& Y) {
      const Tile held = fragment(side.type, side.shape, {.layout = layout});
      copy(start_of(X), held);
      copy(held, start_of(Y));
    };
    EXPECT_EQ(run(32, side, x, side, pass_through), x) << length << " of " << dtype_name(type);
  }
}

// Each row is one cp.async, and there are more threads than rows.
TEST_P(WideAccesses, EachGatheredRowIsCopiedOnce) {
  constexpr int width = 8, trips = 3;
  const Side in{f16, {rows, width * trips}}, out{f16, {rows, width}};
  Numbers x(size_of(in.shape)), wanted(size_of(out.shape));
  for (int at = 0; at < std::ssize(x); ++at) x[at] = at % 101;
  for (int at = 0; at < std::ssize(wanted); ++at)
    wanted[at] = x[(rows - 1 - at / width) * in.shape[1] + width * (trips - 1) + at % width];
  const auto gather = [&](const Tensor& X, const Tensor& Y) {
    const Tile picked = alloc_shared(f16, out.shape), order = fragment(i32, {rows});
    for (Value i : parallel(rows)) order(i) = i;
    sort(order, order, 0, {.descending = true});
    for (Value k : pipelined(trips, 2)) {
      for (auto [i, j] : parallel(rows, width)) picked(i, j) = X(order(i), k * width + j);
    }
    copy(picked, start_of(Y));
  };
  EXPECT_EQ(run(128, in, x, out, gather), wanted);
}

TEST(SharedLoads, ServeFourLanesOnlyWhereTheLoopLeavesTheTileAlone) {
  for (const bool in_place : {false, true}) {
    const Kernel traced = one_block(128, {f16, {rows, size}}, {f32, {rows, size}}, doubling(i8, in_place));
    EXPECT_EQ(compile(traced, "sm_90a").source().find("pick(") == std::string::npos, in_place);
  }
}

}  // namespace
