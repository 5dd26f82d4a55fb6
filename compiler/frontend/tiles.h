// What the recording of tiles shares with that of loops and reductions.
#pragma once

#include "compiler/frontend/trace.h"

namespace kiln::frontend {

using Shape = llvm::SmallVector<std::int64_t, 4>;

/// A shape as the author would write it.
std::string text(llvm::ArrayRef<std::int64_t> shape);

/// What a `Tile` names.
struct Buffer {
  Buffer(Trace& trace, const Tile& tile);

  Shape oriented(bool transposed) const { return transposed ? Shape{shape[1], shape[0]} : shape; }

  mlir::Value value;
  DType type;
  Shape shape;
};

/// Refuses `tile`, which plays `role` in `form`, unless it has `shape`.
void need_shape(Trace& trace, const char* form, const char* role, const Buffer& tile, const Shape& shape);

/// The trace at `where`, for `form`, an operation on whole tiles. Refuses it inside `parallel`.
Trace& tile_operation(Here where, const char* form);
/// Refuses a layout that does not hold each element of `shape` once.
tile::FragmentLayoutAttr layout_attribute(Trace& trace, const FragmentLayout& given,
                                          llvm::ArrayRef<std::int64_t> shape);

}  // namespace kiln::frontend
