// Whether a load may be done earlier than the program says, and how to do it for a later trip.
#pragma once

#include <string>

#include "compiler/analysis/loads.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

/// The `pipelined` loop of two or more stages that is nearest around `op`, and its stages.
mlir::scf::ForOp pipeline_around(mlir::Operation* op);
int stages_of(mlir::scf::ForOp loop);

/// Why `load`, a statement directly in `loop`, cannot be done some trips early, with the way out; empty if it can.
std::string obstacle_to_lookahead(mlir::Operation* load, mlir::scf::ForOp loop);
/// The same, wherever in the loop it stands.
std::string obstacle_to_address(mlir::Operation* load, mlir::scf::ForOp loop);

/// Moves the tiles' declarations before the grid, and gives them a ring.
tile::RingOp declare_ring(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> tiles, int stages, bool handed);

/// The index of the trip after the one at `index`. The last trip gives its own, and so loads its data again: a branch
/// would keep the loads apart from the work that hides them.
Int trip_after(mlir::scf::ForOp loop, Int index);

/// Computes the values that `loads` need in the trip at `index`.
mlir::IRMapping values_in_trip(Builder& builder, mlir::scf::ForOp loop, mlir::Value index,
                               llvm::ArrayRef<mlir::Operation*> loads);

/// If the trip `trips` after the one at `index` exists, runs `body` with a mapping in which the values that `loads`
/// need are those of that trip.
void in_later_trip(Builder& builder, mlir::scf::ForOp loop, Int index, Int trips,
                   llvm::ArrayRef<mlir::Operation*> loads, llvm::function_ref<void(mlir::IRMapping&)> body);

/// Why warps that run apart from the rest of the block cannot do `load`; empty if they can. Then `needed` gains the ops
/// that they must run for it.
std::string obstacle_to_producer(const Load& load, llvm::SetVector<mlir::Operation*>& needed);

/// Leaves an obstacle on a load, for `find-remarks`.
inline void explain(mlir::Operation* load, const std::string& obstacle) {
  load->setAttr(obstacle_attribute, mlir::StringAttr::get(load->getContext(), obstacle));
}

}  // namespace kiln::compiler
