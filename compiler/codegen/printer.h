// Prints a simt kernel as CUDA C++ for people to read.
#pragma once

#include "compiler/prelude/prelude.h"
#include "dialects/simt/ops.h"
#include "runtime/launch/program.h"

namespace kiln::compiler {

/// Sets the program's `source`, `entry` and `lines`. Emits an error for an op that it cannot print.
void print_cuda(simt::KernelOp kernel, std::span<const MatrixCall> calls, bool line_info, runtime::Program& program);

}  // namespace kiln::compiler
