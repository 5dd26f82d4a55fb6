// Makes a failing program small.
#pragma once

#include <functional>

#include "tools/fuzz/program.h"

namespace kiln::fuzz {

/// Gives the shortest program that it finds for which `fails` holds, asking at most `trials` times. `choices` made
/// `program`, which fails.
Program shrink(Program program, Choices choices, int sm_count, int trials,
               const std::function<bool(const Program&)>& fails);

}  // namespace kiln::fuzz
