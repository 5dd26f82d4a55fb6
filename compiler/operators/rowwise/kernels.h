// The kernels behind `softmax` and `rms_norm`. With `in_place` they take no out. Unless `looped`, `width` must cover a
// row.
#pragma once

#include <kiln/language.h>

namespace kiln::ops {

/// Takes x and out.
Kernel softmax_kernel(const Params& p);
/// Takes x, weight, out and eps.
Kernel rms_norm_kernel(const Params& p);

}  // namespace kiln::ops
