// Chooses how to tile a nested product.
#pragma once

#include <kiln/ops/catalogue.h>
#include <kiln/ops/define/settings.h>

#include <vector>

#include "common/cost_model.h"
#include "nested/members.h"

namespace kiln::ops {

/// One tile for all members, and the `capacity` of one launch. Those of the repacking start with `repack_`.
Settings choose_nested(const Machine& machine, DType type, const std::vector<Member>& members);

/// The catalogue's entries.
std::vector<Description> nested_configurations(const Machine& machine);

}  // namespace kiln::ops
