// Finds the word by which the printed source would like to call a value.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Value.h>

#include <string>

namespace kiln::compiler {

/// What `named` or `fall_back_on` gave the value, else "".
llvm::StringRef given_name(mlir::Value value);

/// A value that nothing has named is called after what it is, or else after the first thing that it is for.
class ValueNames {
 public:
  /// For the result of an op.
  std::string of(mlir::Value value);

 private:
  struct Purpose {
    std::string name;
    bool is_part = false;  // of the thing so named
  };
  Purpose purpose_of(mlir::Value value);

  llvm::DenseMap<mlir::Value, Purpose> purposes_;
};

}  // namespace kiln::compiler
