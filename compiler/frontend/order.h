// Makes a trace independent of the order in which the C++ compiler evaluates arguments.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <vector>

#include "dialects/tile/ops.h"

namespace kiln::frontend {

struct Declaration {
  mlir::Operation* op = nullptr;
  std::size_t expression = 0;  // the same for the declarations of one C++ expression
  unsigned line = 0, column = 0;
};

/// What only the tracer knows.
struct Ordering {
  std::vector<Declaration> declarations;
  /// For a load, the op that was last in its block when its C++ expression ended.
  llvm::DenseMap<mlir::Operation*, mlir::Operation*> load_ends;
};

/// Statements keep their order. Declarations go first, as they stand in the source, and then the grid. Each op without
/// effects sinks to its first use, within its block, or is dropped if it has none. A load sinks no further than the end
/// of its C++ expression, and past no write to its memory.
void put_in_order(tile::KernelOp kernel, const Ordering& ordering);

/// Names the result of an op that computes a scalar, unless it has a name.
void give_name(mlir::Value value, mlir::StringAttr name);

}  // namespace kiln::frontend
