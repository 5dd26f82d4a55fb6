// Attention in one pass over the keys: two chained gemms around a running softmax.
#include <limits>
#include <numbers>

#include "attention/kernel.h"

namespace kiln::ops {

Kernel attention_kernel(const Params& p) {
  const DType in = p.get("in", f16), out = p.get("out", in);
  const int bm = p.get("block_m", 64), bn = p.get("block_n", 64);
  const int bd = p.get("block_d", 64), be = p.get("block_e", bd);  // features of Q and K, and of V
  const int stages = p.get("stages", 2), threads = p.get("threads", 128);
  const bool causal = p.get("causal", false);
  // A positive scale keeps the order of the scores and their mask, so it can wait for the subtraction before exp2.
  const bool positive_scale = p.get("positive_scale", true);

  return kernel("attention", [&] {
    Value B = dim("B"), H = dim("H"), G = dim("G"), M = dim("M"), N = dim("N"), D = dim("D"), E = dim("E");
    Tensor Q = input("q", in, {B, H, M, D}), K = input("k", in, {B, G, N, D}), V = input("v", in, {B, G, N, E});
    Tensor O = output("out", out, {B, H, M, E});
    Value scale = scalar("scale", f32) * std::numbers::log2e;
    auto [block, head, batch] = grid({ceil_div(M, bm), H, B}, threads);
    Value first = block * bm, kv_head = head / (H / G), late_scale = positive_scale ? scale : Value(1);

    Tile q = alloc_shared(in, {bm, bd}, {.name = "q_tile"});
    Tile k = alloc_shared(in, {bn, bd}, {.name = "k_tile"}), v = alloc_shared(in, {bn, be}, {.name = "v_tile"});
    Tile score = fragment(f32, {bm, bn}, {.name = "score"}), weight = fragment(in, {bm, bn}, {.name = "weight"});
    Tile o = fragment(f32, {bm, be}, {.name = "o"});
    Tile peak = fragment(f32, {bm}, {.name = "peak"}), total = fragment(f32, {bm}, {.name = "total"});
    Tile part = fragment(f32, {bm}, {.name = "part"}), decay = fragment(f32, {bm}, {.name = "decay"});

    copy(Q.at(batch, head, first, 0), q);
    clear(o);
    clear(total);
    fill(peak, std::numeric_limits<float>::lowest());  // finite, so that a query which sees no key makes no NaN
    Value diagonal = first + (N - M), keys = causal ? min(N, diagonal + bm) : N;
    for (Value t : pipelined(ceil_div(keys, bn), stages)) {
      copy(K.at(batch, kv_head, t * bn, 0), k);
      copy(V.at(batch, kv_head, t * bn, 0), v);
      clear(score);
      gemm(q, k, score, {.transpose_b = true});
      for (const auto& [i, j] : parallel(bm, bn)) {
        Value visible = causal ? t * bn + j <= diagonal + i : t * bn + j < N;
        score(i, j) = select(visible, positive_scale ? Value(score(i, j)) : score(i, j) * scale, -infinity);
      }

      reduce_max(score, part, 1);
      for (Value i : parallel(bm)) {
        Value next = max(peak(i), part(i) * late_scale);
        decay(i) = exp2(peak(i) - next);
        peak(i) = next;
      }
      for (const auto& [i, j] : parallel(bm, bn)) score(i, j) = exp2(score(i, j) * late_scale - peak(i));
      reduce_sum(score, part, 1);
      for (Value i : parallel(bm)) total(i) = total(i) * decay(i) + part(i);

      for (const auto& [i, j] : parallel(bm, be)) o(i, j) *= decay(i);
      copy(score, weight);
      gemm(weight, v, o);
    }
    for (Value i : parallel(bm)) decay(i) = select(total(i) == 0, 0, 1 / total(i));
    for (const auto& [i, j] : parallel(bm, be)) o(i, j) *= decay(i);
    copy(o, O.at(batch, head, first, 0));
  });
}

}  // namespace kiln::ops
