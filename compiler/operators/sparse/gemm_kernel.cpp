// The product of a 2:4 sparse matrix and a dense one.
#include "compiler/operators/sparse/kernels.h"

namespace kiln::ops {

Kernel sparse_gemm_kernel(const Params& p) {
  const DType in = p.get("in", f16), in_b = p.get("in_b", in), meta = p.get("meta", i16);
  const DType sum = is_integer(in) ? i32 : f32, out = p.get("out", sum);
  const int bm = p.get("block_m", 64), bn = p.get("block_n", 64), bk = p.get("block_k", 64);
  const int stages = p.get("stages", 2), threads = p.get("threads", 128);
  const int factor = meta_factor(in, meta);

  return kernel("sparse_gemm", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor A = input("values", in, {M, K / 2}), E = input("meta", meta, {M, K / factor});
    Tensor B = input("b", in_b, {K, N}), C = output("out", out, {M, N});
    auto [bx, by] = grid({ceil_div(N, bn), ceil_div(M, bm)}, threads);

    Tile a = alloc_shared(in, {bm, bk / 2}, {.name = "a"}), e = alloc_shared(meta, {bm, bk / factor}, {.name = "e"});
    Tile b = alloc_shared(in_b, {bk, bn}, {.name = "b_tile"}), c = fragment(sum, {bm, bn}, {.name = "c"});
    clear(c);
    for (Value k : pipelined(ceil_div(K, bk), stages)) {
      copy(A.at(by * bm, k * (bk / 2)), a);
      copy(E.at(by * bm, k * (bk / factor)), e);
      copy(B.at(k * bk, bx * bn), b);
      gemm_sp(a, e, b, c);
    }
    copy(c, C.at(by * bm, bx * bn));
  });
}

}  // namespace kiln::ops
