// What the author's ops read and write, by whole tiles and tensors.
#pragma once

#include <string>

#include "dialects/tile/ops.h"

namespace kiln::frontend {

struct Accesses {
  llvm::SmallVector<mlir::Value, 4> reads, writes;
};

/// Those of `op` itself, without its regions.
Accesses accesses_of(mlir::Operation* op);
/// The whole tile or tensor of which `memory` is a part.
mlir::Value root_of(mlir::Value memory);
/// Whether the root of `tile` has a view of another element type.
bool is_retyped(mlir::Value tile);
/// Whether two roots may share an element.
bool may_overlap(mlir::Value first, mlir::Value second);
/// Whether `memory` is an input, a table or a view of one.
bool is_read_only(mlir::Value memory);
/// A dim, an argument or the grid.
bool is_declaration(mlir::Operation* op);
/// How a message names the root of `memory`: "X", "tile acc" or "the tile from line 12".
std::string describe(mlir::Value memory);

/// The unsigned type of a signed integer's width. Other types stay as they are.
constexpr DType unsigned_type(DType type) {
  constexpr int distance = static_cast<int>(u64) - static_cast<int>(i64);
  return is_signed_integer(type) ? static_cast<DType>(static_cast<int>(type) + distance) : type;
}

}  // namespace kiln::frontend
