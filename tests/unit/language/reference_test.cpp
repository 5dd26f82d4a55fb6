// What the reference interpreter reports that tracing cannot see. X(n) is n, known only at run time.
#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

Tile filled(DType type, const std::vector<int>& shape, int value) {
  Tile tile = alloc_shared(type, shape);
  fill(tile, value);
  return tile;
}

void sparse_product(Tensor Y, int value, int meta) {
  Tile c = fragment(f32, {1, 1});
  clear(c);
  gemm_sp(filled(f16, {1, 4}, value), filled(i8, {1, 1}, meta), filled(f16, {8, 1}, 1), c);
  Y(0) = c(0, 0);
}
constexpr int sparse_line = __LINE__ - 3;

// clang-format off
TEST(Reference, ReportsArithmetic) {
  EXPECT_REPORTED("it is 2 * 2147483647", Y(0) = X(2) * 2147483647);
  EXPECT_REPORTED("this overflows i64", Y(0) = cast(i64, X(1)) + INT64_MAX);
  EXPECT_REPORTED("this overflows i32", Y(0) = (X(0) + INT32_MIN) / -X(1));
  EXPECT_REPORTED("it is abs(-2147483648)", Y(0) = abs(X(0) + INT32_MIN));
  EXPECT_REPORTED("divides by zero", Y(0) = X(1) / X(0));
  EXPECT_REPORTED("divides by zero", Y(0) = cast(u8, X(1)) % cast(u8, X(0)));
  EXPECT_REPORTED("32 bits cannot be shifted by 35", Y(0) = X(1) << X(7) * 5);
  EXPECT_REPORTED("6 is not the multiple of 4", Y(0) = multiple_of(X(6), 4));
  EXPECT_REPORTED("assertion failed: X is small", assert_(X(7) < 5, "X is small"));
  EXPECT_REPORTED("cannot run inline CUDA", Y(0) = inline_cuda(i32, "{0}", X(1)));
}

TEST(Reference, ReportsMemory) {
  EXPECT_REPORTED("the index is (4)", Y(0) = filled(f32, {4}, 0)(X(4)));
  EXPECT_REPORTED("the slice starts at (3)", clear(filled(f32, {4}, 0).slice(span(X(3), 2))));
  EXPECT_REPORTED("element (1) is the first", Tile t = fragment(f32, {2}); t(0) = 1; copy(t, Y.at(0)));
  EXPECT_REPORTED("before it has", for (Value k : serial(2)) { Tile t = fragment(f32, {2}); t(k) = 1; Y(k) = t(0); });
  EXPECT_REPORTED("is not in the host's memory", Y(0) = tensor_at(cast(i64, X(4)), f32, {1}, {1})(0));
  EXPECT_REPORTED("is misaligned", Y(0) = tensor_at(cast(i64, X(3)), f32, {1}, {1})(0));
}

TEST(Reference, ReportsConflicts) {
  EXPECT_REPORTED("iteration (0) writes it", for (Value i : parallel(8)) Y(X(i) / 2) = i);
  EXPECT_REPORTED("iteration (0) reads it", for (Value i : parallel(7)) Y(i) = Y.slice(span(X(1), 7))(i));
  EXPECT_REPORTED("iteration (1) updates it", for (Value i : parallel(2)) { atomic_add(Y(0), 1); Y(i + 1) = Y(X(0)); });
  EXPECT_REPORTED("conflict", Tile t = filled(i4, {8}, 0); for (Value i : parallel(8)) t(i) = t(X(7) - i));
}
// clang-format on

TEST(Reference, IllegalMetadataMattersOnlyForValuesThatAreNotZero) {
  EXPECT_EQ(run_small([](Tensor, Tensor Y) { sparse_product(Y, 3, 0x4E); })[0], 12);
  EXPECT_EQ(run_small([](Tensor, Tensor Y) { sparse_product(Y, 0, 0); })[0], 0);
  expect_error([] { run_small([](Tensor, Tensor Y) { sparse_product(Y, 1, 0x54); }); }, "the metadata 0x5 is illegal",
               __FILE__, sparse_line);
}

}  // namespace
