// The comment at the top of the printed source.
#pragma once

#include <string>
#include <vector>

#include "runtime/launch/program.h"

namespace kiln::compiler {

/// Sentences that say how to launch the program, whose parameters have these names.
std::vector<std::string> launch_notes(const runtime::Program& program, const std::vector<std::string>& names);

}  // namespace kiln::compiler
