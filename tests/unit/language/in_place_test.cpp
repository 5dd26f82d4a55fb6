// Shared tiles that a loop updates in an accumulator's layout, where a wide load could take other lanes' elements too.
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

class InPlace : public InOneBlock {};
KILN_ON_EACH_DEVICE(InPlace);

TEST_P(InPlace, NoLaneReadsWhatAnotherWrites) {
  Numbers x, wanted;
  for (int at = 0; at < rows * size; ++at) {
    x.push_back(at % 7 % 4);
    wanted.push_back(2 * x.back());
  }
  for (const DType type : {u4, i8, e4m3, f16}) {
    EXPECT_EQ(run(128, {f16, {rows, size}}, x, {f32, {rows, size}}, doubling(type, true)), wanted) << dtype_name(type);
  }
}

TEST(SharedLoads, ServeFourLanesOnlyWhereTheLoopLeavesTheTileAlone) {
  for (const bool in_place : {false, true}) {
    const Kernel traced = one_block(128, {f16, {rows, size}}, {f32, {rows, size}}, doubling(i8, in_place));
    EXPECT_EQ(compile(traced, "sm_90a").source().find("pick(") == std::string::npos, in_place);
  }
}

}  // namespace
