// What the recording of tiles shares with that of loops.
#pragma once

#include "compiler/frontend/trace.h"

namespace kiln::frontend {

/// The trace at `where`, for `form`, an operation on whole tiles. Refuses it inside `parallel`.
Trace& tile_operation(Here where, const char* form);
/// Refuses a layout that does not hold each element of `shape` once.
tile::FragmentLayoutAttr layout_attribute(Trace& trace, const FragmentLayout& given,
                                          llvm::ArrayRef<std::int64_t> shape);

}  // namespace kiln::frontend
