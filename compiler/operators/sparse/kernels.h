// The kernels behind the 2:4 operators.
#pragma once

#include <kiln/language.h>

namespace kiln::ops {

/// Takes a, values and meta. With `status` it also takes a `u64` word, which it lowers to row * K + column of the first
/// group with too many non-zeros.
Kernel compress_kernel(const Params& p);
/// Sets all bits of that word.
Kernel reset_status_kernel(const Params& p);
/// Takes values, meta and out.
Kernel decompress_kernel(const Params& p);
/// Takes a, and out unless `in_place`.
Kernel prune_kernel(const Params& p);
/// Takes values, meta, b and out.
Kernel sparse_gemm_kernel(const Params& p);

}  // namespace kiln::ops
