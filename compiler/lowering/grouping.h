// How many iterations of a parallel loop a thread does at a time, and how wide each access then is.
#pragma once

#include "compiler/lowering/memory.h"

namespace kiln::compiler {

struct AccessPlan {
  int width = 1;           // iterations that one instruction serves
  bool broadcast = false;  // they all read one element
  std::optional<MatrixMove> matrices;
  bool picks = false;  // four lanes load the same 16 bytes, in which they take turns, and each picks its own
};

class Grouping {
 public:
  Grouping(tile::ParallelOp loop, const Target& target);

  const LoopIndexing& indexing() const { return indexing_; }
  /// The loop's layout, with its registers in the order in which they are visited.
  const layout::Fragment& layout() const { return layout_; }
  int size() const { return layout::count(within_); }
  /// The digits of an iteration's number within its group, and of the group's.
  const layout::Digits& within() const { return within_; }
  const layout::Digits& across() const { return across_; }

  bool overshoots(int axis) const;
  const layout::NumberMap& registers(mlir::Operation* access) const { return registers_.at(access); }
  AccessPlan plan(const ElementAccess& access) const { return plan_for(access, size()); }

  /// Whether `value` may differ within a group.
  bool varies(mlir::Value value) const;
  /// Whether a condition that holds at both ends of a group holds throughout.
  bool is_convex(mlir::Value condition) const;
  /// Whether an integer moves by equal steps through a group.
  bool is_affine(mlir::Value value) const;
  /// Whether `op` has a form that takes several elements for each instruction.
  static bool is_packed(mlir::Operation* op);

 private:
  bool map_registers();
  void follow_packed_registers();
  AccessPlan plan_for(const ElementAccess& access, int most) const;
  std::optional<MatrixMove> matrices_for(const ElementAccess& access, int most) const;
  /// The digits of the registers that one load which picks would fill; empty if none applies.
  layout::Digits picked_by(const ElementAccess& access) const;
  int wish_of(mlir::Block& block) const;

  tile::ParallelOp loop_;
  bool has_stmatrix_;
  LoopIndexing indexing_;
  layout::Fragment layout_;
  layout::Digits within_, across_;
  llvm::DenseMap<mlir::Operation*, layout::NumberMap> registers_;
};

/// Lists the loop's accesses to memory in the report, with a remark on each that is narrow and often repeated.
void note_widths(Lowering& lowering, tile::ParallelOp loop, const Grouping& grouping);

}  // namespace kiln::compiler
