// The reference interpreter, which defines the language. This header needs no MLIR.
#pragma once

#include <kiln/kernel.h>

#include "runtime/launch/call.h"

namespace kiln::compiler {

/// Runs `kernel` on host memory, one block after another, without layouts or schedules. `call` must have been checked
/// against the kernel's signature and must hold its workspaces, zeroed where it asks for that. `print` goes to
/// `stdout`.
///
/// Throws `Error` at the author's line for conflicting `parallel` iterations, reads of unwritten tiles, tile indices
/// out of range, signed overflow, division by zero, illegal sparse metadata, broken promises and failed assertions.
void run_reference(const Kernel& kernel, const runtime::Call& call);

}  // namespace kiln::compiler
