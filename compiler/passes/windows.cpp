#include "compiler/passes/windows.h"

#include <mlir/IR/IRMapping.h>

#include <bit>

#include "compiler/analysis/effects.h"

namespace kiln::compiler {

using namespace mlir;

std::optional<SmallVector<int>> window_axes(tile::ParallelOp loop, const LoopIndexing& indexing,
                                            const ElementAccess& access, bool in_layers) {
  constexpr int whole_axis = 1 << 30;
  SmallVector<int> axes(loop.getShape().size(), -1);
  for (auto [axis, index] : llvm::enumerate(access.indices)) {
    const unsigned depends = indexing.axes_of(index) & (in_layers ? ~1U : ~0U);
    if (depends == 0) continue;
    const int along = std::countr_zero(depends);
    if (!std::has_single_bit(depends) || axes[along] >= 0 || indexing.slope(index, along, whole_axis) != 1)
      return std::nullopt;
    axes[along] = static_cast<int>(axis);
  }
  const bool moves = llvm::equal(llvm::drop_begin(axes, in_layers), loop.getShape().drop_front(in_layers),
                                 [](int axis, int64_t extent) { return axis >= 0 || extent == 1; });
  return moves && indexing.axes_of(access.memory) == 0 ? std::optional(axes) : std::nullopt;
}

SmallVector<Value> values_at(Builder& builder, tile::ParallelOp loop, ValueRange values, ValueRange at) {
  llvm::SetVector<Operation*> slice;
  for (const Value value : values) {
    Operation* source = value.getDefiningOp();
    if (!source || !loop->isAncestor(source)) continue;
    add_backward_slice(source, loop, slice);
    slice.insert(source);
  }
  IRMapping mapping;
  mapping.map(loop.getBody()->getArguments(), at);
  for (Operation* op : slice) builder.clone(*op, mapping);
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

SmallVector<Value> values_at_start(Builder& builder, tile::ParallelOp loop, ValueRange values) {
  return values_at(builder, loop, values, SmallVector<Value>(loop.getShape().size(), builder.number(0)));
}

}  // namespace kiln::compiler
