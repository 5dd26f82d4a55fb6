// Finds the loops that can be left early.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace kiln::compiler {

/// A truth that `loop` carries, such that a trip which starts with it false does nothing, and so no later one does; or
/// null. `break_if` gives a loop that form. Passes need not keep it, since it only lets those trips be skipped.
mlir::Value going_flag(mlir::scf::ForOp loop);

}  // namespace kiln::compiler
