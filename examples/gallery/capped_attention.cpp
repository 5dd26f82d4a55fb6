// Causal attention over packed sequences, with an optional soft cap. It shows views with run-time ends, and
// `fast_tanh`.
#include "softmax.h"

using namespace gallery;

Kernel capped_attention(const Params& p) {
  const int d = p.get("d", 128), side = 128;
  const double cap = p.get("cap", 50.0);

  return kernel("capped_attention", [&] {
    Value T = dim("T"), H = dim("H"), G = dim("G"), B = dim("B");
    Tensor Q = input("Q", f16, {T, H, d}), K = input("K", f16, {T, G, d}), V = input("V", f16, {T, G, d});
    Tensor starts = input("starts", i32, {B + 1});
    Value longest = scalar("longest", i32);
    Tensor O = output("O", f16, {T, H, d});
    auto [block, h, b] = grid({ceil_div(longest, side), H, B}, 256);

    Value start = max(starts(b), 0), length = starts(b + 1) - start, row = block * side;
    auto own = [&](const Tensor& packed, Value head) { return packed.slice(span(start, length), head, all); };
    if_(row < length, [&] {
      Tile q = alloc_shared(f16, {side, d}), k = alloc_shared(f16, {side, d}), v = alloc_shared(f16, {side, d});
      copy(own(Q, h).at(row, 0), q);
      const Softmax softmax(side, d);
      for (Value t : pipelined(ceil_div(min(row + side, length), side), 2)) {
        copy(own(K, h / (H / G)).at(t * side, 0), k);
        copy(own(V, h / (H / G)).at(t * side, 0), v);
        Tile s = fragment(f32, {side, side});
        clear(s);
        gemm(q, k, s, {.transpose_b = true});
        for (auto [i, j] : parallel(side, side)) {
          Value score = cap > 0 ? fast_tanh(s(i, j) * (1 / std::sqrt(d) / cap)) * (cap * std::numbers::log2e)
                                : s(i, j) * score_scale(d);
          s(i, j) = select(t * side + j <= row + i, score, -infinity);
        }
        softmax.add(s, v);
      }
      softmax.normalize();
      copy(softmax.sums, own(O, h).at(row, 0));
    });
  });
}
KILN_EXPORT(capped_attention);
