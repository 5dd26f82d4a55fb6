#include "compiler/analysis/locality.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "compiler/analysis/effects.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

bool runs_exclusively(tile::ParallelOp loop) {
  if (holds<tile::AtomicOp, tile::PrintOp, tile::AssertOp, tile::InlineOp>(loop)) return true;
  const Effects effects = effects_of(loop), written = writes_of(loop);
  return llvm::any_of(effects, [&](const Effect& effect) {
    return !effect.writes && !is_fragment(effect.root) && writes(written, effect.root);
  });
}

std::optional<layout::Access> local_tables(tile::ParallelOp loop, const LoopIndexing& indexing,
                                           const ElementAccess& access) {
  std::optional<layout::Access> tables = isa<tile::AtomicOp>(access.op) ? std::nullopt : indexing.tables(access);
  if (!tables || !access.writes) return tables;
  for (auto [axis, extent] : llvm::enumerate(loop.getShape())) {
    SmallVector<SmallVector<int, 2>> values(extent);  // of the indices that follow this axis
    for (const layout::IndexTable& index : *tables) {
      if (std::cmp_not_equal(index.loop_axis, axis)) continue;
      for (auto [all, value] : llvm::zip(values, index.values)) all.push_back(value);
    }
    llvm::sort(values);
    if (llvm::adjacent_find(values) != values.end()) return std::nullopt;
  }
  return tables;
}

std::optional<layout::NumberMap> local_registers(tile::ParallelOp loop, const layout::Fragment& layout,
                                                 const LoopIndexing& indexing, const ElementAccess& access) {
  const layout::Fragment* fragment = layout_of(access.memory);
  const auto tables = fragment ? local_tables(loop, indexing, access) : std::nullopt;
  if (!tables) return std::nullopt;
  if (access.writes) {
    // Threads that are idle along an axis of one iteration, or that leave an iteration to another, would keep old
    // copies.
    const bool some_idle = llvm::any_of(layout.thread(), [&](const layout::Digit& digit) {
      return digit.axis != layout::replica &&
             llvm::none_of(*tables, [&](const layout::IndexTable& index) { return index.loop_axis == digit.axis; });
    });
    if (some_idle || (layout.has_replicas() && runs_exclusively(loop))) return std::nullopt;
  }
  return layout::register_map(layout, *tables, *fragment);
}

std::optional<int> common_register(tile::LoadOp load) {
  const layout::Fragment& fragment = *layout_of(load.getMemory());
  layout::Access access;
  for (const Value index : load.getIndices()) {
    const std::optional<int64_t> constant = getConstantIntValue(index);
    if (!constant || !llvm::isInt<32>(*constant)) return std::nullopt;
    access.push_back({-1, {static_cast<int>(*constant)}});
  }
  const auto map =
      layout::register_map({{}, {{layout::warp_size}}, {{fragment.threads() / layout::warp_size}}}, access, fragment);
  return map ? std::optional(map->base) : std::nullopt;
}

}  // namespace kiln::compiler
