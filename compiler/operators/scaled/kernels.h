// The kernels of `scaled_gemm`. The products take (a, b, sa, sb), less the scales that a side lacks, and the
// arguments of `Epilogue`.
#pragma once

#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// How many of K one scale stands for, as the parameter `span`.
constexpr int whole_depth = 0, block_depth = 128;

/// Swizzled scales come in atoms of this many lines and scales of each.
constexpr int atom_lines = 128, atom_scales = 4;

/// Multiplies the operands as they are, and scales the sums: at the end, or after each `block_depth` of K.
Kernel scaled_sums_kernel(const Params& p, const Hooks& hooks);

/// Scales both operands on their way to the tensor cores, the left one in registers.
Kernel scaled_operands_kernel(const Params& p, const Hooks& hooks);

/// (a, sa, wide) or (b, sb, wide): writes one operand times its scales.
Kernel expand_kernel(const Params& p);

}  // namespace kiln::ops
