// Moves the end of a loop's trip into the next one.
#pragma once

#include "compiler/passes/pipelining/dependence.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

/// Whether `tail` can be done a trip late: the loop's index gives its values, and each ring has a slot to spare.
bool may_lag(mlir::scf::ForOp loop, llvm::ArrayRef<mlir::Operation*> tail);

/// Does the first trip without its `tail` before the loop, and the last one's tail after it. In the loop, the tail of
/// the trip before then stands in front of `place`. Gives its statements there.
Statements lag(mlir::scf::ForOp loop, Statements tail, mlir::Operation* place);

}  // namespace kiln::compiler
