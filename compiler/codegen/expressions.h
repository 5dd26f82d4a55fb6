// The C++ expression for each op that computes a value.
#pragma once

#include <mlir/IR/Operation.h>

#include <string>

namespace kiln::compiler {

struct Expression {
  /// Loosest last.
  enum class Binding : std::uint8_t {
    primary,
    unary,
    product,
    sum,
    bitwise,
    comparison,
    conjunction,
    disjunction,
    other
  };

  std::string text;
  Binding binding = Binding::primary;
};

Expression negation_of(const Expression& condition);
/// Nothing for an op that has no such form.
std::optional<Expression> expression_for(mlir::Operation* op, llvm::ArrayRef<Expression> operands);

}  // namespace kiln::compiler
