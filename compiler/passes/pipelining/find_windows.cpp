// Turns each parallel loop that copies a window of a tensor into a shared tile, or into a slice of one, into a fetch.
// Short serial loops of such copies are unrolled first, so that a trip's pieces stand side by side.
// Needs: views and slices resolved. Guarantees: a fetch fills a whole tile, or a slice of a whole tile.
#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/windows.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void unroll_copies(scf::ForOp loop) {
  constexpr int most_trips = 32;
  const auto begin = getConstantIntValue(loop.getLowerBound()), end = getConstantIntValue(loop.getUpperBound()),
             step = getConstantIntValue(loop.getStep());
  auto is_copy = [](Operation& op) { return CopyLoop::of(&op).has_value(); };
  auto fits = [&](Operation& op) {
    return is_copy(op) || (op.getNumRegions() == 0 && (isMemoryEffectFree(&op) || isa<tile::LoadOp>(op)));
  };
  if (!begin || !end || !step || !llvm::isInt<31>(*begin) || !llvm::isInt<31>(*end) || !llvm::isInt<31>(*step) ||
      *end - *begin > most_trips * *step || loop.getNumResults() > 0 || stages_of(loop) > 0 || !pipeline_around(loop) ||
      llvm::none_of(*loop.getBody(), is_copy) || !llvm::all_of(*loop.getBody(), fits))
    return;
  Builder builder(loop);
  for (int64_t index = *begin; index < *end; index += *step) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), builder.number(index, loop.getInductionVar().getType()).value);
    for (Operation& op : loop.getBody()->without_terminator()) builder.clone(op, mapping);
  }
  loop.erase();
}

// `in_layers`, each step of the first axis gets a fetch of its own, as a reshaped tile needs.
bool make_fetches(tile::ParallelOp loop, CopyLoop copy, bool in_layers) {
  const LoopIndexing indexing(loop);
  const auto from = window_axes(loop, indexing, *ElementAccess::of(copy.load), in_layers),
             to = window_axes(loop, indexing, *ElementAccess::of(copy.store), in_layers);
  const Value tile = copy.store.getMemory();
  if (!from || !to || copy.mask || loop.getLayout() || holds<tile::CheckOp>(loop) ||
      dtype_of(tile) != dtype_of(copy.load.getMemory()))
    return false;
  SmallVector<int64_t> sizes(shape_of(tile).size()), shape;
  SmallVector<int> axes;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    const auto* along = llvm::find(*to, static_cast<int>(axis));
    if (along == to->end() || (*from)[along - to->begin()] < 0) continue;
    size = shape.emplace_back(loop.getShape()[along - to->begin()]);
    axes.push_back((*from)[along - to->begin()]);
  }
  if (shape.size() < (in_layers ? 2 : 1)) return false;
  Builder builder(loop);
  const auto type = tile::BufferType::get(loop.getContext(), shape, tile::element_of(tile.getType()), /*shared=*/true);
  for (int layer = 0; layer < (in_layers ? loop.getShape()[0] : 1); ++layer) {
    SmallVector<Value> at(loop.getShape().size(), builder.number(0));
    at[0] = builder.number(layer);
    Value part = tile;
    if (sizes != shape_of(tile)) {
      SmallVector<Value> offsets = values_at(builder, loop, copy.store.getIndices(), at);
      for (Value& offset : offsets) offset = builder(offset).narrow();
      part = builder.make<tile::SliceOp>(type, tile, offsets, sizes);
    }
    builder.fetch(copy.load.getMemory(), values_at(builder, loop, copy.load.getIndices(), at), part, axes);
  }
  loop.erase();
  return true;
}

}  // namespace

void find_windows(tile::KernelOp kernel) {
  for (const scf::ForOp loop : collect_backwards<scf::ForOp>(kernel)) unroll_copies(loop);
  constexpr int most_layers = 8;
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    const auto copy = CopyLoop::of(loop);
    if (copy && !make_fetches(loop, *copy, /*in_layers=*/false) && loop.getShape()[0] <= most_layers)
      make_fetches(loop, *copy, /*in_layers=*/true);
  }
}

}  // namespace kiln::compiler
