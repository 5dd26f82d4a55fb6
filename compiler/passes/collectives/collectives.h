// The operations along an axis of a tile, in which threads work on each other's elements.
#pragma once

#include "compiler/support/builder.h"

namespace kiln::compiler {

/// Where the element `at` counts, in a reduction along `axis`.
llvm::SmallVector<mlir::Value> reduced_indices(Builder& builder, mlir::ValueRange at, unsigned axis);

/// If `op` is such an operation and not yet on whole fragments of one type, builds its replacement and says so.
bool rewrite_collective(Builder& builder, mlir::Operation* op);

/// Once fragments have layouts, divides each such operation's work among registers, lanes and warps.
void distribute_collectives(tile::KernelOp kernel);

}  // namespace kiln::compiler
