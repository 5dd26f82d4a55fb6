// Chooses how to tile a scaled product.
#pragma once

#include <kiln/ops/catalogue.h>
#include <kiln/ops/define/settings.h>

#include <vector>

#include "common/cost_model.h"
#include "scaled/formats.h"

namespace kiln::ops {

/// The tile, `swap` and `splits`. For `mx32` and `nv16` also `expand` and `expand_right`, which send both operands
/// or the right one through the workspace in tiles of `expand_lines` by `expand_depth`, and else the `run` of elements
/// that a lane expands at once.
Settings choose_scaled(const Machine& machine, const ScaledProblem& problem);

/// The catalogue's entries.
std::vector<Description> scaled_configurations(const Machine& machine);

}  // namespace kiln::ops
