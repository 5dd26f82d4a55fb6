// Two accumulators in one loop that may have no trips.
#include <kiln/language.h>

using namespace kiln;

Kernel dual() {
  return kernel("dual", [] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor X = input("X", f16, {M, K}), W = input("W", f16, {2, N, K}), Y = output("Y", f16, {M, N});
    auto [bx, by] = grid({ceil_div(N, 128), ceil_div(M, 128)}, 256);
    Tile x = alloc_shared(f16, {128, 64}), wg = alloc_shared(f16, {128, 64}), wu = alloc_shared(f16, {128, 64});
    Tile gate = fragment(f32, {128, 128}), up = fragment(f32, {128, 128});
    clear(gate);
    clear(up);
    for (Value k : pipelined(ceil_div(K, 64), 4)) {
      copy(X.at(by * 128, k * 64), x);
      copy(W.at(0, bx * 128, k * 64), wg);
      copy(W.at(1, bx * 128, k * 64), wu);
      gemm(x, wg, gate, {.transpose_b = true});
      gemm(x, wu, up, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(128, 128)) up(i, j) *= gate(i, j);
    copy(up, Y.at(by * 128, bx * 128));
  });
}
KILN_EXPORT(dual);
