// Addresses and accesses in global and shared memory.
#pragma once

#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

/// An offset in a shared tile's slot, in two parts as `SplitIndex` has them.
struct SharedOffset {
  Int varying, fixed;
};
SharedOffset shared_offset(const layout::Shared& layout, llvm::ArrayRef<Int> indices, bool swizzle);

/// How a warp moves a run of registers by ldmatrix or stmatrix.
struct MatrixMove {
  int registers = 0;  // elements of each lane
  int along = 0;      // the axis on which each lane's 16 bytes of shared memory must lie
  bool transposed = false;
  layout::Digits lane;  // where each lane points

  /// The ways to move the first `most` or fewer registers of `layout`.
  static std::vector<MatrixMove> options(const layout::Fragment& layout, int bits, int most);
};

/// `count` elements of a tensor or a shared tile, adjacent in memory.
class MemoryRun {
 public:
  MemoryRun(Lowering& lowering, Scope& scope, const ElementAccess& access, int count = 1);
  /// At these indices, in place of the access's.
  MemoryRun(Lowering& lowering, Scope& scope, const ElementAccess& access, llvm::ArrayRef<Int> indices, int count = 1);

  /// Whether one instruction can take all of them. For a tensor this may depend on the edge and the alignment.
  Int is_whole() const { return whole_; }
  /// The same for cp.async, which can stop at an edge between any two bytes.
  Int suits_async() const { return bits_of(access_.memory) == 4 ? whole_ : aligned_; }
  /// Whether all lie inside a tensor, where they may be misaligned. `load_one` then needs no bounds.
  Int is_inside() const;
  mlir::Value load_one(Int number);
  mlir::Value load();
  void store(mlir::Value value);
  mlir::Value atomic(tile::AtomicOp op, Scope& scope);
  /// Adds without a result.
  void add(mlir::Value value);
  /// Copies this run of a tensor to `to` by cp.async.
  void copy_async(const MemoryRun& to);
  Int address() const { return offset_; }

 private:
  void locate_in_tensor(Scope& scope, llvm::ArrayRef<Int> indices);
  void locate_in_tile(llvm::ArrayRef<Int> indices);
  llvm::SmallVector<mlir::Value> with_mask(llvm::SmallVector<mlir::Value> values) const;
  mlir::Value with_sign(mlir::Value value) const;

  Lowering& lowering_;
  Emitter& emit_;
  ElementAccess access_;
  int count_;
  mlir::Type element_;  // with its sign
  mlir::Value pointer_;
  Int offset_, inside_, aligned_, whole_;
  Int room_;    // elements to the tensor's edge
  Int nibble_;  // of a 4-bit element in a tile
};

/// Adds a line to the report if the lanes of a warp meet in a bank when each takes `bytes` at `offset`.
void check_banks(Lowering& lowering, mlir::Operation* op, mlir::Value tile, Int offset, int bytes);

}  // namespace kiln::compiler
