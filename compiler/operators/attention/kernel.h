// The kernel behind `attention`.
#pragma once

#include <kiln/language.h>

namespace kiln::ops {

/// Takes q, k, v, out and scale. `block_d` and `block_e` must cover the features of q and of v.
Kernel attention_kernel(const Params& p);

}  // namespace kiln::ops
