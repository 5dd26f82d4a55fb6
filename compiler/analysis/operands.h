// Where a gemm's operand lies in its shared tile, and whether wgmma can read it there.
#pragma once

#include <optional>

#include "dialects/layout/shared.h"
#include "dialects/tile/ops.h"

namespace kiln::compiler {

/// A two-axis tile or slice, in terms of its root.
struct MatrixView {
  mlir::Value root;
  int depth_axis = 0, other_axis = 0;  // the root's axes along K, and along M or N
  /// For each of the root's axes, the values that add up to the view's start.
  llvm::SmallVector<llvm::SmallVector<mlir::Value>> offsets;

  /// `depth_axis` is that of `tile` itself.
  static MatrixView of(mlir::Value tile, int depth_axis);
};

/// A layout of the root, its own or one with narrower panels, from which instructions that take `width` rows or columns
/// and `depth_bytes` of K can read the view.
std::optional<layout::Shared> readable_layout(const MatrixView& view, int width, int depth_bytes);

}  // namespace kiln::compiler
