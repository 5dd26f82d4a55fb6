// The kernels of `pack_weights` and `packed_gemm`. Each takes `codes`, `scale`, `span` and `has_zeros` of a format.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// Takes the source's codes, scales and any zeros, the rows if `reordered`, the group, K, and the parts that it fills.
Kernel pack_kernel(const Params& p);

/// (a, rows, out): puts the columns of `a` in the order of reordered weights.
Kernel reorder_kernel(const Params& p);

/// The bits which, joined with a code in each half of a word, make two floats of `type` that count in ones. As an
/// argument they lie in a register, so that one instruction both masks and joins.
inline std::uint32_t number_bits(DType type) { return type == f16 ? 0x64006400 : 0x43004300; }

/// Takes a, those bits, the codes, the scales and any zeros, and the arguments of `Epilogue`.
Kernel packed_gemm_kernel(const Params& p, const Hooks& hooks);

}  // namespace kiln::ops
