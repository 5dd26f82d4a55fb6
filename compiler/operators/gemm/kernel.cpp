#include "gemm/kernel.h"

#include <vector>

#include "gemm/epilogue.h"

namespace kiln::ops {

Kernel gemm_kernel(const Params& p, const Hooks& hooks) {
  const Tiling tiling = Tiling::read(p);
  const bool batched = p.get("batched", false), gated = tiling.gate_run > 0;

  return kernel("gemm", [&] {
    const Value L = batched ? dim("L") : cast(i32, 1), M = dim("M"), N = dim("N"), K = dim("K");
    const auto extents = [&](std::vector<Value> matrix) {
      if (batched) matrix.insert(matrix.begin(), L);
      return matrix;
    };
    const Tensor A = input("a", p.get("a", f16), extents({M, K}));
    const Tensor B = input("b", p.get("b", f16), gated ? extents({2, K, N}) : extents({K, N}));
    const Epilogue epilogue(p, hooks, extents({M, N}));
    const auto [x, y, batch] = grid({ceil_div(N, tiling.results()), ceil_div(M, tiling.m), L}, tiling.threads);
    const auto at = [&](const Tensor& whole, std::vector<Value> place) {
      if (batched) place.insert(place.begin(), batch);
      return whole.at(place);
    };

    const Tile sums = tiling.accumulator(p.get("sum", f32));
    clear(sums);
    for (Value step : pipelined(ceil_div(K, tiling.k), tiling.stages)) {
      const Tile a = alloc_shared(A.dtype(), {tiling.m, tiling.k}), b = alloc_shared(B.dtype(), {tiling.k, tiling.n});
      copy(at(A, {y * tiling.m, step * tiling.k}), a);
      if (!gated) copy(at(B, {step * tiling.k, x * tiling.n}), b);
      for (const Tiling::Run& run : tiling.gate_runs())
        copy(at(B, {run.partner, step * tiling.k, x * tiling.results() + run.result}),
             b.slice(all, span(run.place, tiling.gate_run)));
      tiling.multiply(a, b, sums, {.tf32 = p.get("tf32", false)});
    }
    epilogue.store(tiling, sums, batch, y * tiling.m, x * tiling.results());
  });
}

}  // namespace kiln::ops
