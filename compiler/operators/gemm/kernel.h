// The kernel of `ops::gemm`.
#pragma once

#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// Takes a, b and the arguments of `Epilogue`. Its parameters are those of that and of `Tiling`, the types `a`, `b` and
/// `sum`, and `batched` and `tf32`. With gates, b is (2, K, N).
Kernel gemm_kernel(const Params& p, const Hooks& hooks);

}  // namespace kiln::ops
