// Accesses in parallel loops that move through memory as the loop's indices do.
#pragma once

#include <optional>

#include "compiler/analysis/indexing.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

/// For each of the loop's axes, the one along which `access` moves with it by single steps, or -1 for an axis of one
/// iteration that it ignores. Nothing if it moves in any other way. With `in_layers`, the first axis stands still, and
/// also gets -1.
std::optional<llvm::SmallVector<int>> window_axes(tile::ParallelOp loop, const LoopIndexing& indexing,
                                                  const ElementAccess& access, bool in_layers = false);

/// Computes `values` as they are in the iteration `at`.
llvm::SmallVector<mlir::Value> values_at(Builder& builder, tile::ParallelOp loop, mlir::ValueRange values,
                                         mlir::ValueRange at);
/// The same in the first.
llvm::SmallVector<mlir::Value> values_at_start(Builder& builder, tile::ParallelOp loop, mlir::ValueRange values);

}  // namespace kiln::compiler
