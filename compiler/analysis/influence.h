// What depends on some values.
#pragma once

#include <mlir/IR/Operation.h>

namespace kiln::compiler {

struct Influence {
  explicit Influence(mlir::ValueRange values);

  llvm::DenseSet<mlir::Operation*> ops;
  bool steers_fetches = false;  // they decide whether or how often a fetch runs
};

}  // namespace kiln::compiler
