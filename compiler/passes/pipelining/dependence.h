// Which statements of a block must stay in order.
#pragma once

#include "compiler/analysis/effects.h"

namespace kiln::compiler {

using Statements = llvm::SmallVector<mlir::Operation*>;

/// Those from `first` up to, but without, `end`.
Statements statements_between(mlir::Operation* first, mlir::Operation* end);

/// Whether two statements may not change places.
bool are_ordered(mlir::Operation* a, mlir::Operation* b);

/// Those of `candidates` that are ordered with one of `seeds`, or with one that was found before them.
Statements tied_to(llvm::ArrayRef<mlir::Operation*> seeds, llvm::ArrayRef<mlir::Operation*> candidates);

}  // namespace kiln::compiler
