// 4-bit weights as u4 (0), as GPTQ's words (1) and AWQ's (2), and reordered (3), also by way of a fragment (4).
#include <kiln/language.h>

using namespace kiln;

Kernel w4(const Params& p) {
  const int format = p.get("format", 0), bn = 64, bk = 128;
  return kernel("w4", [&] {
    Value N = dim("N"), K = dim("K");
    Tensor X = input("X", f16, {16, K});
    Tensor W = format == 1   ? input("W", u32, {K / 8, N})
               : format == 2 ? input("W", u32, {K, N / 8})
                             : input("W", u4, {N, K});
    Tensor S = input("S", f16, {K / bk, N}), Y = output("Y", f16, {16, N});
    auto [bx] = grid({ceil_div(N, bn)}, 128);
    Tile packed = format == 1   ? alloc_shared(u32, {bk / 8, bn})
                  : format == 2 ? alloc_shared(u32, {bk, bn / 8})
                                : alloc_shared(u4, {bn, bk});
    Tile x = alloc_shared(f16, {16, bk}), s = alloc_shared(f16, {bn}), w = fragment(f16, {bn, bk}),
         y = fragment(f32, {bn, 16});
    clear(y);
    for (Value k : pipelined(K / bk, 4)) {
      copy(format == 1   ? W.at(k * (bk / 8), bx * bn)
           : format == 2 ? W.at(k * bk, bx * (bn / 8))
                         : W.at(bx * bn, k * bk),
           packed);
      copy(X.at(0, k * bk), x);
      copy(S.at(k, bx * bn), s);
      Tile raw = fragment(u4, {bn, bk});
      if (format == 4) copy(packed, raw);
      for (auto [i, j] : parallel(bn, bk)) {
        Value q = format == 1   ? packed(j / 8, i) >> j % 8 * 4 & 15
                  : format == 2 ? packed(j, i / 8) >> (i % 8 / 2 + i % 2 * 4) * 4 & 15
                  : format == 3 ? Value(packed(i, j % 8 / 2 * 32 + j / 8 * 2 + j % 2))
                  : format == 4 ? Value(raw(i, j % 8 / 2 * 32 + j / 8 * 2 + j % 2))
                                : Value(packed(i, j));
        w(i, j) = (cast(f16, q) - 8) * s(i);
      }
      gemm(w, x, y, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(bn, 16)) Y(j, bx * bn + i) = y(i, j);
  });
}
KILN_EXPORT(w4);
