// Decides which values are printed where they are used, and so need no name.
#pragma once

#include "dialects/simt/ops.h"

namespace kiln::compiler {

/// The ops whose expression gives the same result, and has the same effects, inside each of its users' expressions.
/// Those with a name are never among them.
llvm::DenseSet<mlir::Operation*> find_inlined(simt::KernelOp kernel);

}  // namespace kiln::compiler
