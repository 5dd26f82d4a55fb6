// Tiles for the products of a decoding step, which only stream their weights.
#pragma once

#include <optional>

#include "gemm/tiles.h"

namespace kiln::ops {

/// For a problem that has a menu. Nothing where the menu's choice is as good.
std::optional<GemmChoice> choice_for_few_rows(const Machine& machine, const GemmProblem& problem);

}  // namespace kiln::ops
