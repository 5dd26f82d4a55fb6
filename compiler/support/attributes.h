// What passes record on the IR beyond its ops, and short ways to ask about tiles and tensors.
#pragma once

#include <algorithm>
#include <string>

#include "compiler/targets/target.h"
#include "dialects/layout/shared.h"
#include "dialects/tile/schedule_ops.h"
#include "runtime/launch/signature.h"

namespace kiln::compiler {

// dialects/tile/base.td declares these, with their types and meanings.
inline constexpr auto arch_attribute = tile::TileDialect::ArchAttrHelper::getNameStr();
inline constexpr auto precise_attribute = tile::TileDialect::PreciseAttrHelper::getNameStr();
inline constexpr auto wide_attribute = tile::TileDialect::WideAttrHelper::getNameStr();
inline constexpr auto frugal_attribute = tile::TileDialect::FrugalAttrHelper::getNameStr();
inline constexpr auto threads_attribute = tile::TileDialect::ThreadsAttrHelper::getNameStr();
inline constexpr auto shared_bytes_attribute = tile::TileDialect::SharedBytesAttrHelper::getNameStr();
inline constexpr auto schedule_attribute = tile::TileDialect::ScheduleAttrHelper::getNameStr();
inline constexpr auto optional_pairs_attribute = tile::TileDialect::OptionalPairsAttrHelper::getNameStr();
inline constexpr auto facts_attribute = tile::TileDialect::FactsAttrHelper::getNameStr();
inline constexpr auto pinned_attribute = tile::TileDialect::PinnedAttrHelper::getNameStr();
inline constexpr auto offset_attribute = tile::TileDialect::OffsetAttrHelper::getNameStr();
inline constexpr auto handed_back_attribute = tile::TileDialect::HandedBackAttrHelper::getNameStr();
inline constexpr auto obstacle_attribute = tile::TileDialect::ObstacleAttrHelper::getNameStr();
inline constexpr auto gathers_attribute = tile::TileDialect::GathersAttrHelper::getNameStr();
inline constexpr auto ahead_attribute = tile::TileDialect::AheadAttrHelper::getNameStr();
inline constexpr auto alternates_attribute = tile::TileDialect::AlternatesAttrHelper::getNameStr();
inline constexpr auto comment_attribute = tile::TileDialect::CommentAttrHelper::getNameStr();
inline constexpr auto ordering_attribute = tile::TileDialect::OrderingAttrHelper::getNameStr();
inline constexpr auto async_attribute = tile::TileDialect::AsyncAttrHelper::getNameStr();
inline constexpr auto streaming_attribute = tile::TileDialect::StreamingAttrHelper::getNameStr();
inline constexpr auto seldom_attribute = tile::TileDialect::SeldomAttrHelper::getNameStr();
inline constexpr auto settled_attribute = tile::TileDialect::SettledAttrHelper::getNameStr();
inline constexpr auto blocks_attribute = tile::TileDialect::BlocksAttrHelper::getNameStr();
inline constexpr auto rotated_attribute = tile::TileDialect::RotatedAttrHelper::getNameStr();

tile::KernelOp kernel_of(mlir::Operation* op);
tile::GridOp grid_of(tile::KernelOp kernel);
Target target_of(mlir::Operation* op);
Schedule schedule_of(mlir::Operation* op);
void set_schedule(tile::KernelOp kernel, const Schedule& schedule);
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

/// Tells the author of a fallback or a declined optimisation, and of the way out.
void remark(mlir::Location where, const llvm::Twine& text, const llvm::Twine& help);
inline void remark(mlir::Operation* op, const llvm::Twine& text, const llvm::Twine& help = "") {
  remark(op->getLoc(), text, help);
}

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
