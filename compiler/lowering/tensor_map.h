// A tensor map among the kernel's parameters, and the coordinates that go with it.
#pragma once

#include "compiler/analysis/transfers.h"
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

enum class MapUse : std::uint8_t { load, store, add };

class MappedTensor {
 public:
  /// `box` has an extent for each of the tile's axes. Along `edge_axis`, if there is one, the map's box is only what
  /// such boxes leave over of the tensor's extent.
  MappedTensor(Lowering& lowering, Scope& scope, const Transfer& transfer, llvm::ArrayRef<int> box,
               MapUse use = MapUse::load, int edge_axis = -1);

  mlir::Value map() const { return map_; }
  /// The coordinates of the box that starts `steps` into the window, along each of the tile's axes.
  llvm::SmallVector<mlir::Value> coordinates(llvm::ArrayRef<Int> steps);

 private:
  runtime::TensorMap describe(int argument, llvm::ArrayRef<runtime::Expr> extents, llvm::ArrayRef<int> box) const;
  llvm::SmallVector<mlir::Value> folded_offset();

  Lowering& lowering_;
  Emitter& emit_;
  Scope& scope_;
  const Transfer& transfer_;
  llvm::SmallVector<int> order_, sliding_, folded_;  // the tensor's axes, innermost first
  int bits_;
  mlir::Value map_;
};

}  // namespace kiln::compiler
