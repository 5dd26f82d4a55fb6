// The entries of `ops::gemm` in the catalogue.
#pragma once

#include <kiln/ops/catalogue.h>

#include <vector>

#include "common/cost_model.h"

namespace kiln::ops {

std::vector<Description> gemm_configurations(const Machine& machine);

}  // namespace kiln::ops
