// The statements that copy from a tensor to a shared tile, which rings are made for: fetches and gathers.
#pragma once

#include <optional>

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

/// A parallel loop that does nothing but compute indices and store a tensor's elements, or zeros, in a shared tile.
struct CopyLoop {
  tile::LoadOp load;
  tile::StoreOp store;
  mlir::Value mask;  // the store is of zero unless it holds; null if there is none

  static std::optional<CopyLoop> of(mlir::Operation* op);
};

struct Load {
  mlir::Operation* op = nullptr;
  mlir::Value tensor, tile;  // the tile is whole, even if the load fills a part

  static std::optional<Load> of(mlir::Operation* op);

  std::int64_t elements() const;
  std::int64_t bytes() const;
  tile::Engine engine() const;
  /// Whether it surely writes no element that `other` does.
  bool is_apart_from(const Load& other) const;
};

llvm::SmallVector<Load> loads_in(mlir::Operation* op);

}  // namespace kiln::compiler
