// Builds simt ops.
#pragma once

#include "compiler/support/builder.h"
#include "dialects/simt/ops.h"

namespace kiln::compiler {

class Emitter : public Builder {
 public:
  using Builder::Builder;

  /// Calls a prelude function that has effects.
  mlir::Value call(const llvm::Twine& callee, mlir::ValueRange values = {}, mlir::Type result = {});
  /// Calls one that only reads memory.
  mlir::Value read(const llvm::Twine& callee, mlir::ValueRange values, mlir::Type result);
  /// Calls one that has none.
  mlir::Value compute(const llvm::Twine& callee, mlir::ValueRange values, mlir::Type result);
  /// The same for an expression in which `{0}`, `{1}`, ... stand for `values`. It reads them if they are variables.
  mlir::Value spell(const llvm::Twine& pattern, mlir::ValueRange values, mlir::Type result);
  mlir::Type opaque(const llvm::Twine& spelling) { return simt::OpaqueType::get(getContext(), spelling.str()); }
  mlir::Value bitcast(mlir::Value value, mlir::Type type);
  /// Converts a scalar or a vector. The types' signs count; those of the values are dropped.
  mlir::Value convert_elements(mlir::Value value, DType from, DType to);
  void comment(const llvm::Twine& text) { make<simt::CommentOp>(getStringAttr(text)); }

  /// A scalar for one element, else a vector.
  mlir::Type run_type(mlir::Type element, int count);
  mlir::Value variable(mlir::Type content, const llvm::Twine& name, mlir::Value initial = {});
  /// A variable of `count` elements that are yet to be set.
  mlir::Value array(mlir::Type element, int count, const llvm::Twine& name);
  mlir::Value get(mlir::Value variable);
  /// One element, or a vector of `count`.
  mlir::Value get(mlir::Value variable, Int index, int count = 1);
  /// A vector, even of one element.
  mlir::Value get_part(mlir::Value variable, Int index, int count);
  void set(mlir::Value variable, mlir::Value value, mlir::Value index = {}) {
    make<simt::SetOp>(value, variable, index);
  }

  /// An `if`, or its body alone where the condition is known.
  void when(Int condition, llvm::function_ref<void()> body) { branch(condition, body); }
  void unrolled(int end, int step, llvm::StringRef name, llvm::function_ref<void(Int)> body) {
    repeat(end, step, 0, name, body);
  }
};

/// An index as the sum of what varies at run time and what is constant once loops are unrolled. Kept apart, the second
/// becomes an instruction's immediate offset instead of a register.
struct SplitIndex {
  Int varying, fixed;
  std::int64_t varying_bits = 0, fixed_bits = 0;  // that may be set

  /// `with_registers` counts as fixed what an array holds at a fixed place.
  static SplitIndex of(Int index, bool with_registers = false);
  /// Makes sure that adding the parts carries nothing within `mask`.
  void separate(std::int64_t mask);
};

}  // namespace kiln::compiler
