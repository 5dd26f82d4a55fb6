// The kernel of `ops::gemm`.
#pragma once

#include <kiln/kernel.h>

namespace kiln::ops {

/// (a, b, out, bias, alpha, beta). Its parameters are those of `Tiling`, the types `a`, `b`, `sum`, `out` and `bias`,
/// and `batched`, `tf32`, `scales`, `accumulates` and `has_bias`. Without a bias, the one passed is empty.
Kernel gemm_kernel(const Params& p);

}  // namespace kiln::ops
