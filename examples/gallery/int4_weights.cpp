// Y = X ((W - zero) * scale)ᵀ with 4-bit weights, and a scale and a zero point for each 128 of K. It shows an operand
// that is expanded in registers, and small loads that run ahead with the tiles.
#include <kiln/language.h>

using namespace kiln;

Kernel int4_weights(const Params& p) {
  const int tokens = p.get("tokens", 16), outputs = p.get("outputs", 64), stages = p.get("stages", 4), group = 128;

  return kernel("int4_weights", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor X = input("X", f16, {M, K}), W = input("W", u4, {N, K});
    Tensor scale = input("scale", f16, {K / group, N}), zero = input("zero", u4, {K / group, N}),
           Y = output("Y", f16, {M, N});
    auto [bx, by] = grid({ceil_div(N, outputs), ceil_div(M, tokens)}, 2 * outputs);

    // Tensor cores take the left operand from registers, so the weights go on the left and the result is Yᵀ.
    Tile packed = alloc_shared(u4, {outputs, group}), x = alloc_shared(f16, {tokens, group});
    Tile w = fragment(f16, {outputs, group}), y = fragment(f32, {outputs, tokens});
    Value first = bx * outputs;
    clear(y);
    for (Value k : pipelined(K / group, stages)) {
      copy(W.at(first, k * group), packed);
      copy(X.at(by * tokens, k * group), x);
      for (auto [i, j] : parallel(outputs, group))
        w(i, j) = (cast(f16, packed(i, j)) - cast(f16, zero(k, first + i))) * scale(k, first + i);
      gemm(w, x, y, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(outputs, tokens)) Y(by * tokens + j, first + i) = y(i, j);
  });
}
KILN_EXPORT(int4_weights);
