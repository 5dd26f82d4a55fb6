// The backward pass of causal attention. A block owns some keys, and adds its share of dQ. It shows five gemms in a
// trip, and an atomic on a whole tile.
//
// `lse` has the logarithm of each row's sum of weights, and `delta` each row of O times that of dO. dQ starts at zero.
#include "softmax.h"

using namespace gallery;

Kernel attention_backward(const Params& p) {
  const int d = p.get("d", 128), keys = 128, rows = 64;

  return kernel("attention_backward", [&] {
    Value H = dim("H"), S = dim("S");
    Tensor Q = input("Q", f16, {H, S, d}), K = input("K", f16, {H, S, d}), V = input("V", f16, {H, S, d});
    Tensor dO = input("dO", f16, {H, S, d}), lse = input("lse", f32, {H, S}), delta = input("delta", f32, {H, S});
    Tensor dQ = inout("dQ", f32, {H, S, d}), dK = output("dK", f16, {H, S, d}), dV = output("dV", f16, {H, S, d});
    auto [block, h] = grid({ceil_div(S, keys), H}, 256);

    Value key = block * keys;
    Tile k = alloc_shared(f16, {keys, d}), v = alloc_shared(f16, {keys, d});
    Tile dk = fragment(f32, {keys, d}), dv = fragment(f32, {keys, d});
    copy(K.at(h, key, 0), k);
    copy(V.at(h, key, 0), v);
    clear(dk);
    clear(dv);
    for (Value t : pipelined(ceil_div(S - key, rows), 2)) {
      Value row = key + t * rows;
      Tile q = alloc_shared(f16, {rows, d}), d_o = alloc_shared(f16, {rows, d}),
           passed = alloc_shared(f16, {keys, rows});
      Tile s = fragment(f32, {keys, rows}), dp = fragment(f32, {keys, rows}), dq = fragment(f32, {rows, d});
      Tile weights = fragment(f16, {keys, rows}), ds = fragment(f16, {keys, rows});
      copy(Q.at(h, row, 0), q);
      copy(dO.at(h, row, 0), d_o);
      clear(s);
      clear(dp);
      clear(dq);
      gemm(k, q, s, {.transpose_b = true});
      gemm(v, d_o, dp, {.transpose_b = true});
      for (auto [i, j] : parallel(keys, rows))
        s(i, j) = select(key + i <= row + j, exp2(s(i, j) * score_scale(d) - lse(h, row + j) * std::numbers::log2e), 0);
      copy(s, weights);
      gemm(weights, d_o, dv);
      for (auto [i, j] : parallel(keys, rows)) ds(i, j) = s(i, j) * (dp(i, j) - delta(h, row + j)) * (1 / std::sqrt(d));
      gemm(ds, q, dk);
      copy(ds, passed);
      gemm(passed, k, dq, {.transpose_a = true});
      atomic_add(dQ.at(h, row, 0), dq);
    }
    copy(dk, dK.at(h, key, 0));
    copy(dv, dV.at(h, key, 0));
  });
}
KILN_EXPORT(attention_backward);
