#include "gemm/kernel.h"

#include <vector>

#include "gemm/pieces.h"

namespace kiln::ops {

Kernel gemm_kernel(const Params& p) {
  const Tiling tiling = Tiling::read(p);
  const bool batched = p.get("batched", false), scales = p.get("scales", false);
  const bool accumulates = p.get("accumulates", false), has_bias = p.get("has_bias", false);
  const DType out = p.get("out", f16), factor = out == i32 || out == f64 ? out : f32;

  return kernel("gemm", [&] {
    const Value L = batched ? dim("L") : cast(i32, 1), M = dim("M"), N = dim("N"), K = dim("K");
    const auto extents = [&](Value rows, Value columns) {
      return batched ? std::vector{L, rows, columns} : std::vector{rows, columns};
    };
    const Tensor A = input("a", p.get("a", f16), extents(M, K)), B = input("b", p.get("b", f16), extents(K, N));
    const Tensor C = (accumulates ? inout : output)("out", out, extents(M, N));
    const Tensor bias = input("bias", p.get("bias", f32), {has_bias ? N : cast(i32, 0)});
    const Value alpha = scalar("alpha", factor), beta = scalar("beta", factor);
    const auto [x, y, batch] = grid({ceil_div(N, tiling.n), ceil_div(M, tiling.m), L}, tiling.threads);
    const auto own = [&](const Tensor& whole) { return batched ? whole.slice(batch, all, all) : whole; };

    const Tile a = alloc_shared(A.dtype(), {tiling.m, tiling.k}), b = alloc_shared(B.dtype(), {tiling.k, tiling.n});
    const Tile sums = tiling.accumulator(p.get("sum", f32));
    clear(sums);
    for (Value step : pipelined(ceil_div(K, tiling.k), tiling.stages)) {
      copy(own(A).at(y * tiling.m, step * tiling.k), a);
      copy(own(B).at(step * tiling.k, x * tiling.n), b);
      tiling.multiply(a, b, sums, {.tf32 = p.get("tf32", false)});
    }

    const Tensor results = own(C);
    tiling.for_each(sums, [&](Value sum, Value i, Value j) {
      const Value row = y * tiling.m + i, column = x * tiling.n + j;
      // Integers wrap, as their sums do.
      const auto term = [&](Value value) { return cast(factor == i32 ? u32 : factor, value); };
      Value result = scales ? term(alpha) * term(sum) : term(sum);
      if (accumulates) result = result + term(beta) * term(results(row, column));
      if (has_bias) result = result + term(bias(column));
      results(row, column) = result;
    });
  });
}

}  // namespace kiln::ops
