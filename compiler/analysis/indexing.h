// How the values in a parallel loop depend on its indices.
#pragma once

#include <optional>

#include "compiler/analysis/facts.h"
#include "dialects/layout/mapping.h"
#include "dialects/tile/ops.h"

namespace kiln::compiler {

/// A load, store or atomic.
struct ElementAccess {
  mlir::Operation* op = nullptr;
  mlir::Value memory;
  mlir::ValueRange indices;
  bool reads = false, writes = false;

  static std::optional<ElementAccess> of(mlir::Operation* op);
};
llvm::SmallVector<ElementAccess> accesses_in(mlir::Operation* op);

class LoopIndexing {
 public:
  explicit LoopIndexing(tile::ParallelOp loop);

  /// One bit for each of the loop's axes that `value` may depend on.
  unsigned axes_of(mlir::Value value) const { return axes_.lookup(value); }
  /// Whether `value` comes from the indices and from values outside the loop by arithmetic alone.
  bool is_arithmetic(mlir::Value value) const { return !opaque_.contains(value); }

  /// How much `value` grows with each step along `axis`, if that is constant within each aligned run of `run` steps.
  std::optional<std::int64_t> slope(mlir::Value value, int axis, int run) const;
  /// The facts of `value` at the starts of such runs.
  Facts facts_at_runs(mlir::Value value, int axis, int run) const;
  /// Whether an access moves by one element along `memory_axis`, and along no other, within such runs.
  bool is_contiguous(const ElementAccess& access, int memory_axis, int axis, int run) const;

  /// The access as tables, if each index is a constant or a known function of one axis. They reach past the loop's
  /// shape, as far as any layout will.
  std::optional<layout::Access> tables(const ElementAccess& access) const;

 private:
  tile::ParallelOp loop_;
  llvm::DenseMap<mlir::Value, unsigned> axes_;
  llvm::DenseSet<mlir::Value> opaque_;
};

/// The result of an integer op on numbers of 32 bits, if it is one that indices are made with.
std::optional<std::int64_t> evaluate(mlir::Operation* op, std::int64_t a, std::int64_t b);

/// The axis of a tensor or shared tile along which neighbours are adjacent in memory, or -1.
int unit_axis_of(mlir::Value memory);

}  // namespace kiln::compiler
