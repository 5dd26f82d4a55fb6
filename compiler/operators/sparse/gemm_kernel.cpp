// The product of a 2:4 sparse matrix and a dense one.
#include "sparse/kernels.h"

namespace kiln::ops {

Kernel sparse_gemm_kernel(const Params& p) {
  const DType in = p.get("in", f16), in_b = p.get("in_b", in), meta = p.get("meta", i16);
  const DType sum = is_integer(in) ? i32 : f32, out = p.get("out", sum);
  const int bm = p.get("block_m", 64), bn = p.get("block_n", 64), bk = p.get("block_k", 64);
  const int stages = p.get("stages", 2), threads = p.get("threads", 128);
  // Metadata is loaded for several steps at a time, since its rows are short.
  const int factor = meta_factor(in, meta), words = bk / factor, meta_steps = p.get("meta_steps", 1);

  return kernel("sparse_gemm", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor A = input("values", in, {M, K / 2}), E = input("meta", meta, {M, K / factor});
    Tensor B = input("b", in_b, {K, N}), C = output("out", out, {M, N});
    auto [bx, by] = grid({ceil_div(N, bn), ceil_div(M, bm)}, threads);

    Tile a = alloc_shared(in, {bm, bk / 2}), e = alloc_shared(meta, {bm, meta_steps * words});
    Tile b = alloc_shared(in_b, {bk, bn}, {.name = "b_tile"}), c = fragment(sum, {bm, bn});
    const auto multiply = [&](Value k, const Tile& positions) {
      copy(A.at(by * bm, k * (bk / 2)), a);
      copy(B.at(k * bk, bx * bn), b);
      gemm_sp(a, positions, b, c);
    };

    clear(c);
    Value steps = ceil_div(K, bk);
    for (Value chunk :
         pipelined(ceil_div(steps, meta_steps), meta_steps == 1 ? stages : 1 + ceil_div(stages - 1, meta_steps))) {
      Value first = chunk * meta_steps;
      copy(E.at(by * bm, first * words), e);
      if (meta_steps == 1) {
        multiply(first, e);
      } else {
        for (Value k : pipelined(min(steps - first, meta_steps), stages))
          multiply(first + k, e.slice(all, span(k * words, words)));
      }
    }
    copy(c, C.at(by * bm, bx * bn));
  });
}

}  // namespace kiln::ops
