// What passes record on the IR beyond its ops, and short ways to ask about tiles and tensors.
#pragma once

#include <algorithm>
#include <string>

#include "compiler/targets/target.h"
#include "dialects/layout/shared.h"
#include "dialects/tile/schedule_ops.h"
#include "runtime/launch/signature.h"

namespace kiln::compiler {

// On the kernel, given by the caller.
inline constexpr llvm::StringLiteral arch_attribute = "tile.arch";        // sm_80 if absent
inline constexpr llvm::StringLiteral precise_attribute = "tile.precise";  // a unit
inline constexpr llvm::StringLiteral wide_attribute = "tile.wide";        // a unit: the variant has wide indices
/// On the kernel: a copy of the grid's thread count, which spares a search past every constant.
inline constexpr llvm::StringLiteral threads_attribute = "tile.threads";
/// On a `tile.tensor`: `array<i32: unit_axis, alignment, whole_rows, long_axis>`. If absent, the best row-major facts.
inline constexpr llvm::StringLiteral facts_attribute = "tile.facts";

/// On a statement: its comment in the printed source.
inline constexpr llvm::StringLiteral comment_attribute = "tile.comment";
/// On a `tile.atomic` that the author wrote outside `parallel`.
inline constexpr llvm::StringLiteral ordering_attribute = "tile.ordering";
/// On a shared `tile.alloc` whose layout the author gave. On a `tile.ring` that is filled through registers, whose two
/// stages are final.
inline constexpr llvm::StringLiteral pinned_attribute = "tile.pinned";
/// On a `tile.ring` whose slots beyond the first are the first to go when memory is short.
inline constexpr llvm::StringLiteral spare_attribute = "tile.spare";
/// On a `tile.parallel` that copies a tensor to a shared tile by cp.async: the elements of each copy.
inline constexpr llvm::StringLiteral async_attribute = "tile.async";
/// On a `tile.parallel` that copies a window of a tensor to a shared tile, and so has no use for the L1 cache.
inline constexpr llvm::StringLiteral streaming_attribute = "tile.streaming";
/// On a `tile.parallel` that ends in an `scf.if`, does nothing else, and seldom takes it: a thread tests all of its
/// iterations first, and branches once.
inline constexpr llvm::StringLiteral seldom_attribute = "tile.seldom";
/// On a `tile.release` or a `tile.parallel` that frees or fills another slot than the statements before it read.
inline constexpr llvm::StringLiteral settled_attribute = "tile.settled";
/// On a shared `tile.alloc`: where its first slot starts. On a handed `tile.ring`: where its barriers do. On the
/// kernel: where shared memory ends.
inline constexpr llvm::StringLiteral offset_attribute = "tile.offset";
/// On the `scf.for` whose trips are the author's blocks.
inline constexpr llvm::StringLiteral blocks_attribute = "tile.blocks";
/// On the kernel: the grid axis along which the blocks of a cluster lie.
inline constexpr llvm::StringLiteral cluster_attribute = "tile.cluster_axis";
/// On a loop that finishes the work of the trip before.
inline constexpr llvm::StringLiteral rotated_attribute = "tile.rotated";

tile::KernelOp kernel_of(mlir::Operation* op);
tile::GridOp grid_of(tile::KernelOp kernel);
Target target_of(mlir::Operation* op);
/// The threads that run `op`.
int threads_of(mlir::Operation* op);
bool in_producer(mlir::Operation* op);

/// The `tile.alloc`, `tile.tensor` or `tile.tensor_at` that a tile or tensor is part of.
mlir::Value root_of(mlir::Value memory);
/// For comments and messages.
std::string name_of(mlir::Value memory);
mlir::Location without_name(mlir::Location location);

inline bool is_tensor(mlir::Value memory) { return mlir::isa<tile::TensorType>(memory.getType()); }
bool is_shared(mlir::Value memory);
bool is_fragment(mlir::Value memory);
inline DType dtype_of(mlir::Value value) { return tile::dtype_of(value.getType()); }
inline int bits_of(mlir::Value value) { return bit_width(dtype_of(value)); }
inline llvm::ArrayRef<std::int64_t> shape_of(mlir::Value tile) {
  return mlir::cast<tile::BufferType>(tile.getType()).getShape();
}

/// Of a `tile.parallel` or a fragment's `tile.alloc`; null if it has none yet.
const layout::Fragment* layout_of(mlir::Operation* op);
inline const layout::Fragment* layout_of(mlir::Value fragment) { return layout_of(root_of(fragment).getDefiningOp()); }
void set_layout(mlir::Operation* op, const layout::Fragment& layout);

/// The layout of a shared tile's root: the one recorded, else the default along its last axis.
layout::Shared shared_layout_of(mlir::Value tile);
void set_layout(mlir::Operation* alloc, const layout::Shared& layout);

/// For a `tile.tensor_at`, only the device knows the alignment, which is given as 0.
runtime::TensorFacts tensor_facts(mlir::Value tensor);

inline bool is_wgmma(mlir::Operation* op) {
  auto mma = mlir::dyn_cast<tile::MmaOp>(op);
  return mma && mma.getWarpgroup();
}

/// The ring that a tile belongs to, if any.
tile::RingOp ring_of(mlir::Value tile);

bool has_handed_rings(tile::KernelOp kernel);

/// Tells the author of a fallback or a declined optimisation.
void remark(mlir::Operation* op, const llvm::Twine& text);

/// The ops of one kind under `root`, in program order, so that they may be replaced one by one.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation* root) {
  llvm::SmallVector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) { found.push_back(op); });
  return found;
}

template <typename Op>
llvm::SmallVector<Op> collect_backwards(mlir::Operation* root) {
  llvm::SmallVector<Op> found = collect<Op>(root);
  std::ranges::reverse(found);
  return found;
}

template <typename... Ops>
bool holds(mlir::Operation* root) {
  return root
      ->walk([](mlir::Operation* op) {
        return mlir::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

}  // namespace kiln::compiler
