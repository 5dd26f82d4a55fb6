// Which copies between global and shared memory TMA and cp.async can make.
#pragma once

#include <optional>

#include <string>
#include "compiler/support/builder.h"
#include "dialects/layout/shared.h"

namespace kiln::compiler {

/// Where a tensor is in range along one axis.
struct Bounds {
  mlir::Value low, high;  // `low` is null for 0
  mlir::Value extent;     // the root's
  bool is_clipped() const { return high != extent; }
};
Bounds bounds_of(mlir::Value tensor, int axis);

/// A window of a tensor, and the shared layout on the other side of the copy.
struct Transfer {
  mlir::Value tensor;
  mlir::ValueRange indices;
  llvm::ArrayRef<int> axes;     // for each of the tile's axes, the tensor's
  layout::Shared layout;        // of a slice, as if it were a tile with the root's lines
  int aligned_run = 1 << 30;    // the most elements that a slice starts and ends at a multiple of, along the unit axis
  bool has_whole_lines = true;  // it is made of whole lines that follow each other, and is aligned as a box must be

  static Transfer of(tile::FetchOp fetch);

  /// Whether both sides are contiguous along the same axis.
  bool is_straight() const;

  /// Why no tensor map can describe it, with the way out; empty if one can.
  std::string obstacle_to_tma() const;
  /// Whether the map has too few axes for the tensor's, and takes those that the tile does not cover as one offset.
  bool folds_axes() const;
  /// The axes along which the map must slide a run-time end onto its own.
  llvm::SmallVector<int> sliding_axes() const;
  /// A box's extent along each of the tile's axes.
  llvm::SmallVector<int> box() const;
  /// The box of which each of so many `blocks` loads its share, if the tile has a multiple of that many.
  std::optional<llvm::SmallVector<int>> shared_box(int blocks) const;
  /// What must hold at run time too.
  Int tma_condition(Builder& builder, bool store) const;

  /// The elements of one cp.async along the unit axis, or 0 if none applies.
  int async_run() const;
  Int async_condition(Builder& builder, int run) const;
};

/// How a team's part of a flushed fragment passes through the staging tile.
struct Batches {
  explicit Batches(tile::FlushOp flush);

  int size;     // in pieces
  int count;    // the last may be short
  int buffers;  // each for one batch
  int words;    // of one batch in a thread
};

/// Whether `condition` comes out as true, or as false, without leaving ops behind.
std::optional<bool> decide(mlir::Operation* at, llvm::function_ref<Int(Builder&)> condition);

}  // namespace kiln::compiler
