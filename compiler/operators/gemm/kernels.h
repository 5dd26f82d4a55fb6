// The kernels of `ops::gemm`.
//
// Parameters of the product: `a`, `b`, `tf32` and those of `Tiling`. Of the result: `out`, `scales`, `accumulates` and
// `bias` with `has_bias`; without one, the bias passed is empty. Of both: `batched` and `sum`, the type of the sums.
#pragma once

#include <kiln/kernel.h>

namespace kiln::ops {

/// (a, b, splits, out, bias, alpha, beta). Unless the parameter `split` is set, `splits` is ignored.
Kernel gemm_kernel(const Params& p);

/// (a, b, splits, parts): the sums over each part of K, as (batch, splits, M, N rounded up to `part_columns`).
Kernel gemm_parts_kernel(const Params& p);
/// (parts, out, bias, alpha, beta): adds them up in order, and finishes as `gemm_kernel` does.
Kernel gemm_merge_kernel(const Params& p);

constexpr int part_columns = 4;

}  // namespace kiln::ops
