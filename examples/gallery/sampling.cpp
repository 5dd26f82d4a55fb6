// Top-k, top-p sampling from rows of logits. It shows `top_k`, `sort`, `cumsum`, and the last block to arrive.
//
// The k greatest logits lie in the k groups with the greatest maxima. So a row's blocks only stream it and note each
// group's maximum, and the last of them looks again at k groups.
#include <kiln/language.h>

using namespace kiln;

Kernel sampling(const Params& p) {
  const int most_k = p.get("most_k", 64), most_tokens = p.get("most_tokens", 151936);
  const int width = p.get("width", 64), block_groups = p.get("block_groups", 128), threads = p.get("threads", 512);
  const int groups = max(ceil_div(most_tokens, width), most_k), blocks = ceil_div(groups, block_groups);

  return kernel("sampling", [&] {
    Value B = dim("B"), N = dim("N");
    Tensor X = input("X", f32, {B, N}), K = input("top_k", i32, {B}), P = input("top_p", f32, {B});
    Tensor uniform = input("uniform", f32, {B}), token = output("token", i32, {B});
    Tensor peaks = workspace("peaks", f32, {B, groups}), arrived = workspace("arrived", i32, {B}, {.zeroed = true});
    auto [block_x, block_y] = grid({blocks, B}, threads);
    Value first = block_x * block_groups, row = block_y;
    auto logit = [&](Value id) { return select(id < N, X(row, id), -infinity); };

    Tile x = fragment(f32, {block_groups, width}), peak = fragment(f32, {block_groups});
    for (auto [i, j] : parallel(block_groups, width)) x(i, j) = logit((first + i) * width + j);
    reduce_max(x, peak, 1);
    copy(peak, peaks.at(row, first));

    if_(atomic_add(arrived(row), 1) == blocks - 1, [&] {
      Value k = K(row);
      assert_(N <= most_tokens && k >= 1 && k <= most_k, "a row may have most_tokens, and top_k is from 1 to most_k");

      // The best groups, in the row's order so that the first of equal logits wins. Then the best logits in them.
      Tile maxima = fragment(f32, {groups}), best = alloc_shared(f32, {most_k}), group = alloc_shared(i32, {most_k});
      copy(peaks.at(row, 0), maxima);
      top_k(maxima, best, group, 0);
      sort(group, group, 0);
      Tile candidates = fragment(f32, {most_k * width}), place = alloc_shared(i32, {most_k});
      for (Value i : parallel(most_k * width)) candidates(i) = logit(group(i / width) * width + i % width);
      top_k(candidates, best, place, 0);

      // A token stays if it is among the first k, and those before it have less than top_p of their weight.
      Tile weight = alloc_shared(f32, {most_k}), sums = alloc_shared(f32, {most_k});
      for (Value i : parallel(most_k)) weight(i) = select(i < k && !isnan(best(i)), exp(best(i) - best(0)), 0);
      cumsum(weight, sums, 0);
      for (Value i : parallel(most_k)) {
        if_(i > 0 && sums(max(i - 1, 0)) >= P(row) * sums(most_k - 1), [&] { weight(i) = 0; });
      }

      // The draw goes through those in the row's order, and takes the last that starts at or before its target.
      Tile rank = alloc_shared(i32, {most_k}), passed = fragment(i32, {most_k}), chosen = fragment(i32, {1});
      sort(place, place, rank, 0);
      for (Value i : parallel(most_k)) sums(i) = select(i > 0, weight(rank(max(i - 1, 0))), 0);
      cumsum(sums, sums, 0);
      Value target = uniform(row) * (sums(most_k - 1) + weight(rank(most_k - 1)));
      for (Value i : parallel(most_k)) passed(i) = select(weight(rank(i)) > 0 && sums(i) <= target, place(i), 0);
      reduce_max(passed, chosen, 0);
      token(row) = group(chosen(0) / width) * width + chosen(0) % width;
    });
  });
}
KILN_EXPORT(sampling);
