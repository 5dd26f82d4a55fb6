// The rules of a program that need no target. They hold for traced and for loaded kernels alike. Each function takes
// verified IR, relies on those above it, and throws `Error` at the first mistake.
#pragma once

#include <string_view>

#include "dialects/tile/ops.h"

namespace kiln::frontend {

inline constexpr const char* regenerate = "write the file again with kilnc --emit mlir";

/// Before parsing: the format's version, and nothing that the parser would take unbounded time or stack over.
void check_stored_text(std::string_view text, std::string_view origin);

/// Only the ops and types that tracing records, in its arrangement and within the limits.
void check_structure(tile::KernelOp kernel);
/// Names, extents, tables, annotations, and that only what may be written is.
void check_declarations(tile::KernelOp kernel);
/// No read of a tile that nothing can have written.
void check_unwritten_reads(tile::KernelOp kernel);
/// No tile index that is provably out of range, and no provable conflict between iterations of a `parallel`.
void check_indices(tile::KernelOp kernel);

[[noreturn]] void refuse_op(mlir::Operation* op, const std::string& message, const std::string& help,
                            const std::vector<std::string>& notes = {});

/// Visits each op before those inside it. Unlike MLIR's walks, it may be left by an exception.
template <class Visit>
void for_each_op(mlir::Operation* parent, const Visit& visit) {
  for (mlir::Region& region : parent->getRegions()) {
    for (mlir::Operation& op : region.getOps()) {
      visit(&op);
      for_each_op(&op, visit);
    }
  }
}

}  // namespace kiln::frontend
