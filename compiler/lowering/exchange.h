// Passes values between threads through a shared tile: all store, all meet, all load.
#pragma once

#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

class Exchange {
 public:
  /// Begins one. `buffer` has a row for each half. If it has only one, the threads first meet where `follows_another`.
  Exchange(Lowering& lowering, mlir::Operation* op, mlir::Value buffer, bool follows_another);

  // `slot` counts values of that type, from the byte `start` on.
  void store(Int slot, mlir::Value value, int start = 0);
  void meet();
  mlir::Value load(Int slot, mlir::Type type, int start = 0);

 private:
  Int offset_of(Int slot, mlir::Type type, int start) const;

  Lowering& lowering_;
  mlir::Operation* op_;
  Int origin_;
};

}  // namespace kiln::compiler
