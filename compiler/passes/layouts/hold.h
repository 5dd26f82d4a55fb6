// Computing a value of a parallel loop beforehand, into registers.
#pragma once

#include "compiler/support/builder.h"

namespace kiln::compiler {

/// Computes `value`, which depends on the loop's `axes` alone (as bits), into a new fragment before `anchor`, and lets
/// the loop read that. All that it comes from must be computable there. If the loop has a layout, the reads are local.
tile::ParallelOp hold_before(mlir::Operation* anchor, tile::ParallelOp loop, mlir::Value value, unsigned axes,
                             const llvm::Twine& name);

}  // namespace kiln::compiler
