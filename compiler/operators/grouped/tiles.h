// Chooses how to tile a grouped product.
#pragma once

#include <kiln/ops/catalogue.h>

#include <cstdint>
#include <vector>

#include "gemm/tiles.h"
#include "grouped/kernel.h"

namespace kiln::ops {

struct GroupedProblem {
  GroupAxis axis = GroupAxis::m;
  /// `batch` counts the groups, and the axis that they split has its total.
  GemmProblem whole;
  bool fast_accum = false;
};

/// The kernel's choices. The host cannot see the groups' sizes, so it expects them to scatter around their mean.
Settings choose_grouped(const Machine& machine, const GroupedProblem& problem);

/// The catalogue's entries.
std::vector<Description> grouped_configurations(const Machine& machine, bool scaled);

}  // namespace kiln::ops
