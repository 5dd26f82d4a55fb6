// C = A Bᵀ on the tensor cores. It shows tiles, `copy`, `gemm`, `pipelined` and parameters.
//
// The program names no instruction, layout or barrier. To see what Kiln derives for a target:
//   kilnc examples/02_gemm.cpp --arch sm_90a -D block_n=256 -D threads=256 --emit report
#include "check.h"

using namespace kiln;

Kernel matmul(const Params& p) {
  const int bm = p.get("block_m", 128), bn = p.get("block_n", 128), bk = p.get("block_k", 64);
  const int stages = p.get("stages", 4), threads = p.get("threads", 256);

  return kernel("matmul", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor A = input("A", f16, {M, K}), B = input("B", f16, {N, K}), C = output("C", f32, {M, N});
    auto [bx, by] = grid({ceil_div(N, bn), ceil_div(M, bm)}, threads);

    Tile a = alloc_shared(f16, {bm, bk}), b = alloc_shared(f16, {bn, bk});
    Tile c = fragment(f32, {bm, bn});  // in registers
    clear(c);
    for (Value k : pipelined(ceil_div(K, bk), stages)) {  // loads may run ahead of the gemm
      copy(A.at(by * bm, k * bk), a);
      copy(B.at(bx * bn, k * bk), b);
      gemm(a, b, c, {.transpose_b = true});
    }
    copy(c, C.at(by * bm, bx * bn));
  });
}
KILN_EXPORT(matmul);

int main() {
  constexpr int m = 300, n = 200, k = 328;  // no multiples of the tile
  const example::Numbers a = example::random_numbers(m * k), b = example::random_numbers(n * k);

  const Device device = example::choose_device();
  const Array c = device.array(f32, {m, n});
  const Function run = device.compile(matmul({}));
  run(device.array_of(f16, {m, k}, a), device.array_of(f16, {n, k}, b), c);
  return example::check(c, [&](int i, int j) { return example::dot(a, i, b, j, k); });
}
