// Chooses how to tile a product with packed weights.
#pragma once

#include <kiln/ops/packed.h>

#include "common/cost_model.h"

namespace kiln::ops {

/// For `m` tokens. The weights' columns are the instructions' rows, so the choice is swapped.
GemmChoice choose_packed(const Machine& machine, const PackedFormat& format, std::int64_t m, bool gated);

}  // namespace kiln::ops
