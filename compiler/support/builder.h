// Writes scalar arithmetic and control flow as one would in C++, folding what is known.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Builders.h>

#include "dialects/layout/fragment.h"
#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

class Builder;

/// An `i32`, `i64` or `i1` value. Operators emit at the builder's insertion point. Mixed widths meet in `i64`; signed
/// overflow must not happen.
struct Int {
  Builder* builder = nullptr;
  mlir::Value value;

  operator mlir::Value() const { return value; }
  std::optional<std::int64_t> constant() const;
  bool is(std::int64_t number) const { return constant() == number; }
  Int wide() const;
  Int narrow() const;
};

/// The right operand of an operator: an `Int` or a number.
struct Operand {
  mlir::Value value;
  std::int64_t number = 0;

  Operand(Int given) : value(given.value) {}
  Operand(mlir::Value given) : value(given) {}
  Operand(std::int64_t given) : number(given) {}
  Operand(int given) : number(given) {}
};

Int operator+(Int a, Operand b);
Int operator-(Int a, Operand b);
Int operator*(Int a, Operand b);
Int operator/(Int a, Operand b);
Int operator%(Int a, Operand b);
Int operator&(Int a, Operand b);
Int operator|(Int a, Operand b);
Int operator^(Int a, Operand b);
Int operator<<(Int a, Operand b);
Int operator>>(Int a, Operand b);
Int operator<(Int a, Operand b);
Int operator<=(Int a, Operand b);
Int operator>(Int a, Operand b);
Int operator>=(Int a, Operand b);
Int operator!(Int a);
Int equal(Int a, Operand b);
Int min(Int a, Operand b);
Int max(Int a, Operand b);
Int ceil_div(Int a, Operand b);
Int select(Int condition, Operand then, Operand otherwise);
/// Whether `a` is a multiple of `power`, a power of two.
Int is_multiple(Int a, std::int64_t power);

/// How far `number`, which is below the digits' count, moves along `axis`.
Int position(const layout::Digits& digits, Int number, int axis);

class Builder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`, at its line.
  explicit Builder(mlir::Operation* op);

  template <typename Op, typename... Arguments>
  Op make(Arguments&&... arguments) {
    return Op::create(*this, getLoc(), std::forward<Arguments>(arguments)...);
  }
  template <typename Op, typename... Arguments>
  mlir::Value fold(Arguments&&... arguments) {
    return OpBuilder::createOrFold<Op>(getLoc(), std::forward<Arguments>(arguments)...);
  }

  Int operator()(mlir::Value value) { return {this, value}; }
  Int number(std::int64_t value, mlir::Type type = {});
  Int truth(bool value) { return number(value ? 1 : 0, getI1Type()); }
  /// The scalar of `type` nearest to `value`.
  mlir::Value constant(DType type, double value);
  /// The scalar whose bits are all zero.
  mlir::Value zero(mlir::Type type);
  /// `value`, known to be a multiple of `factor`. The result can take a range too.
  mlir::Value promise(mlir::Value value, std::int64_t factor) {
    return make<tile::MultipleOp>(value.getType(), value, factor);
  }
  /// Converts by the language's rules.
  mlir::Value convert(mlir::Value value, DType from, DType to);
  /// Combines two values of `type` as a reduction does.
  mlir::Value combine(tile::Reduction kind, DType type, mlir::Value a, mlir::Value b);

  /// A branch, or just the side that a constant condition takes.
  void branch(Int condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise = nullptr);
  /// A loop from 0, or just its body if it has one trip, or nothing. `unroll` is as `simt.unroll`.
  void repeat(int end, int step, int unroll, llvm::StringRef name, llvm::function_ref<void(Int)> body);

  mlir::Value alloc(DType type, llvm::ArrayRef<std::int64_t> shape, bool shared, const llvm::Twine& name);
  mlir::Value alloc(DType type, llvm::ArrayRef<std::int64_t> shape, const layout::Fragment& layout,
                    const llvm::Twine& name);
  /// `what` is the comment that the printed source gets.
  tile::ParallelOp parallel(llvm::ArrayRef<std::int64_t> shape, const llvm::Twine& what,
                            llvm::function_ref<void(mlir::ValueRange)> body);
  mlir::Value load(mlir::Value memory, mlir::ValueRange indices, std::optional<DType> as = std::nullopt);
  /// The indices in its root of an element of a tile or slice.
  llvm::SmallVector<mlir::Value> in_root(mlir::Value tile, mlir::ValueRange indices);
  void fetch(mlir::Value tensor, mlir::ValueRange start, mlir::Value tile, llvm::ArrayRef<int> axes) {
    const mlir::IntegerAttr none;
    make<tile::FetchOp>(tensor, start, tile, /*once=*/mlir::Value(), axes, none, none, none);
  }
  /// A parallel loop that copies one tile to another of its shape.
  tile::ParallelOp copy(mlir::Value from, mlir::Value to);
};

/// Gives a value the name that the printed source will use, unless it has one.
mlir::Value named(mlir::Value value, const llvm::Twine& name);
/// The same, but the source may also do without one, and print the value where it is used. Gives `value`.
mlir::Value fall_back_on(mlir::Value value, const llvm::Twine& name);

}  // namespace kiln::compiler
