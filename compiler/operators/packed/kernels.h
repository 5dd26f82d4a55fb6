// The kernels of `pack_weights` and `packed_gemm`. Each takes `codes`, `scale`, `span` and `has_zeros` of a format.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// Takes the source's codes, scales and any zeros, the rows if `reordered`, the group, and the parts that it fills.
Kernel pack_kernel(const Params& p);

/// (a, rows, out): puts the columns of `a` in the order of reordered weights.
Kernel reorder_kernel(const Params& p);

/// Takes a, the codes, the scales and any zeros, and the arguments of `Epilogue`.
Kernel packed_gemm_kernel(const Params& p, const Hooks& hooks);

}  // namespace kiln::ops
