// Y = silu(X Gᵀ) * (X Uᵀ). It shows two accumulators in one loop.
#include <kiln/language.h>

using namespace kiln;

Kernel swiglu() {
  constexpr int side = 128, depth = 64;

  return kernel("swiglu", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor X = input("X", f16, {M, K}), G = input("G", f16, {N, K}), U = input("U", f16, {N, K}),
           Y = output("Y", f16, {M, N});
    auto [bx, by] = grid({ceil_div(N, side), ceil_div(M, side)}, 256);

    Tile x = alloc_shared(f16, {side, depth}), g = alloc_shared(f16, {side, depth}),
         u = alloc_shared(f16, {side, depth});
    Tile gate = fragment(f32, {side, side}), up = fragment(f32, {side, side});
    clear(gate);
    clear(up);
    for (Value k : pipelined(ceil_div(K, depth), 4)) {
      copy(X.at(by * side, k * depth), x);
      copy(G.at(bx * side, k * depth), g);
      copy(U.at(bx * side, k * depth), u);
      gemm(x, g, gate, {.transpose_b = true});
      gemm(x, u, up, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(side, side))
      Y(by * side + i, bx * side + j) = gate(i, j) * sigmoid(gate(i, j)) * up(i, j);
  });
}
KILN_EXPORT(swiglu);
