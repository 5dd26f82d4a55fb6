// Simplifies a thread's program for its readers. The device's compiler would come to the same code without it.
#pragma once

#include "dialects/simt/ops.h"

namespace kiln::compiler {

/// Guarantees: no promise is left, and no value, variable or comment that serves nothing.
void tidy(simt::KernelOp function);

}  // namespace kiln::compiler
