// When tiles are live, and from that, where shared tiles lie and how many registers fragments need.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

/// Blocks that draw tickets keep them, and two barriers, at the end of shared memory.
inline constexpr int ticket_bytes = 24;

struct SharedPlan {
  /// For each shared `tile.alloc` that is used, and each handed `tile.ring`.
  llvm::MapVector<mlir::Operation*, int> offsets;
  std::int64_t bytes = 0;
};

/// Tiles that are never live together may share memory.
SharedPlan plan_shared(tile::KernelOp kernel);
/// What a tile takes with all its slots.
std::int64_t shared_bytes_of(mlir::Value tile);

/// The most registers of one thread that fragments take at any time, with one left out.
int fragment_registers(tile::KernelOp kernel, mlir::Value except = {});
/// What the author's threads have beyond those and their addresses, once registers are planned.
int spare_registers(tile::RolesOp roles, mlir::Value except);

}  // namespace kiln::compiler
