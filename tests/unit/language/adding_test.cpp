// Atomic additions of an accumulator to a tensor, which TMA does on sm_90a.
#include <cmath>

#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr int size = 64, blocks = 3;

// Each block adds `scale` times A times its transpose.
Kernel adding(DType type) {
  return kernel("adding", [&] {
    Tensor A = input("A", f16, {size, size}), C = inout("C", type, {dim("M"), dim("N")});
    Value scale = scalar("scale", f32);
    grid({blocks}, 128);
    const Tile a = alloc_shared(f16, {size, size}), c = fragment(f32, {size, size});
    clear(c);
    for (Value k : pipelined(2, 2)) {
      copy(A.at(0, k * size), a);
      gemm(a, a, c, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(size, size)) atomic_add(C(i, j), c(i, j) * scale);
  });
}

class Adding : public InOneBlock {
 protected:
  // C starts as `unit`, and the terms are multiples of `scale`. A third of the rows get only zeros.
  void check(DType type, double unit, double scale, int rows, int columns) {
    Numbers a = numbers({size, size}, 1), wanted(rows * columns, unit);
    for (int row = 0; row < size; row += 3) std::fill_n(&a[row * size], size, 0);
    const Array c = device().array_of(type, {rows, columns}, wanted);
    for (int at = 0; at < rows * columns; ++at) {
      for (int k = 0; k < size; ++k)
        wanted[at] += blocks * scale * a[at / columns * size + k] * a[at % columns * size + k];
    }
    device().compile(adding(type))(device().array_of(f16, {size, size}, a), c, scale);
    EXPECT_EQ(mismatch(c, wanted), "") << dtype_name(type) << " in units of " << unit;
  }
};
KILN_ON_EACH_DEVICE(Adding);

TEST_P(Adding, EachBlocksTermsArriveWithinTheEdges) {
  for (const DType type : {f32, f16, bf16}) check(type, 1, 1, 45, 56);
  EXPECT_THAT(compile(adding(f32), "sm_90a").report(), ::testing::ContainsRegex("to C: .*TMA"));
}

TEST_P(Adding, KeepsSubnormalNumbers) {
  const double least = std::ldexp(1, -149);
  check(f32, 5 * least, least, size, size);
  check(f16, std::ldexp(5, -24), std::ldexp(1, -24), size, size);
}

}  // namespace
