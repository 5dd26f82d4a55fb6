// The prelude functions that are written for each kernel: one for each tensor-core instruction that it uses.
#pragma once

#include <string>

#include "compiler/prelude/prelude.h"

namespace kiln::compiler {

/// The definition of `function_name(call)`.
std::string matrix_function(const MatrixCall& call);

}  // namespace kiln::compiler
