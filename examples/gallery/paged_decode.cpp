// Decoding over a paged cache, with the heads of a group in one tile. It shows copies into slices of a tile, a page cut
// off at its sequence's end, and blocks that share the keys, of which the last to arrive merges.
#include "softmax.h"

using namespace gallery;

Kernel paged_decode(const Params& p) {
  const int page = p.get("page", 16), d = p.get("d", 128), heads = p.get("heads", 4), keys = p.get("keys", 64);
  const int rows = ceil_div(heads, 16) * 16;

  return kernel("paged_decode", [&] {
    Value B = dim("B"), G = dim("G"), P = dim("P"), W = dim("W");
    Tensor Q = input("Q", f16, {B, G, heads, d}), K = input("K", f16, {P, page, G, d}),
           V = input("V", f16, {P, page, G, d});
    Tensor pages = input("pages", i32, {B, W}), lengths = input("lengths", i32, {B});
    Value splits = scalar("splits", i32);
    Tensor O = output("O", f16, {B, G, heads, d});
    Tensor parts = workspace("parts", f32, {B, G, splits, heads, d}),
           sizes = workspace("sizes", f32, {B, G, splits, heads});
    Tensor arrived = workspace("arrived", i32, {B, G}, {.zeroed = true});
    auto [split, g, b] = grid({splits, G, B}, 128);

    Value length = lengths(b), trips = ceil_div(length, keys), share = ceil_div(trips, splits);
    Tile q = alloc_shared(f16, {rows, d}), k = alloc_shared(f16, {keys, d}), v = alloc_shared(f16, {keys, d});
    copy(Q.at(b, g, 0, 0), q);
    const Softmax softmax(rows, d);
    for (Value t : pipelined(min(share, trips - split * share), 3)) {
      Value first = (split * share + t) * keys;
      for (int at = 0; at < keys; at += page) {
        // What lies past the end may be NaN, which a weight of zero would not cancel.
        Value id = pages(b, (first + at) / page), left = length - first - at;
        copy(K.slice(id, all, g, all).at(0, 0), k.slice(span(at, page), all));
        copy(V.slice(id, span(0, left), g, all).at(0, 0), v.slice(span(at, page), all));
      }
      Tile s = fragment(f32, {rows, keys});
      clear(s);
      gemm(q, k, s, {.transpose_b = true});
      for (auto [i, j] : parallel(rows, keys))
        s(i, j) = select(first + j < length, s(i, j) * score_scale(d), -infinity);
      softmax.add(s, v);
    }
    softmax.normalize();
    copy(softmax.sums, parts.at(b, g, split, 0, 0));
    for (Value i : parallel(rows)) sizes(b, g, split, i) = max(softmax.peak(i) + log2(softmax.total(i)), lowest);

    if_(atomic_add(arrived(b, g), 1) == splits - 1, [&] {
      for (auto [i, j] : parallel(heads, d)) {
        Var peak = var(f32, lowest), total = var(f32, 0), sum = var(f32, 0);
        for (Value n : serial(splits)) peak = max(peak, sizes(b, g, n, i));
        for (Value n : serial(splits)) {
          Value weight = exp2(sizes(b, g, n, i) - peak);
          total += weight;
          sum += weight * parts(b, g, n, i, j);
        }
        O(b, g, i, j) = sum / total;
      }
    });
  });
}
KILN_EXPORT(paged_decode);
