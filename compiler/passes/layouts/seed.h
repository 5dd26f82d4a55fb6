// The layout of a parallel loop that nothing else decides.
#pragma once

#include "dialects/tile/ops.h"

namespace kiln::compiler {

/// Makes the loop's accesses to global memory, or else to shared memory, coalesced and as wide as they can be.
layout::Fragment seed_layout(tile::ParallelOp loop);

}  // namespace kiln::compiler
