// The autotuner, for operators.
#pragma once

#include <kiln/ops/by_name.h>
#include <kiln/tune.h>

#include <string_view>
#include <vector>

namespace kiln::ops {

/// As `kiln::tune`, where each candidate overrides some of the operator's choices. Later calls with such arguments find
/// the winner in the default file of records. With no candidates it tries the operator's own choice, and those of the
/// catalogue's entries for the same types.
TuneResult tune(const Device& device, std::string_view name, const Arguments& arguments,
                std::vector<Params> candidates = {}, const TuneOptions& options = {});

}  // namespace kiln::ops
