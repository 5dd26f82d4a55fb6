// Takes loads of global memory that ignore some of a parallel loop's axes out of it, so that each is done once.
// Needs: layouts converted. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void hoist_from(tile::ParallelOp loop) {
  const LoopIndexing indexing(loop);
  const Effects written = writes_of(loop);
  if (has_hidden_effects(loop)) return;
  for (tile::LoadOp load : llvm::to_vector(loop.getBody()->getOps<tile::LoadOp>())) {
    const bool plain =
        llvm::all_of(load->getOperands(), [&](Value operand) { return indexing.is_arithmetic(operand); });
    if (!is_tensor(load.getMemory()) || !plain || writes(written, root_of(load.getMemory()))) continue;
    const unsigned axes = indexing.axes_of(load);
    auto ignored = [&](const layout::Digit& digit) {
      return digit.axis != layout::replica && (axes >> digit.axis & 1) == 0;
    };
    layout::Fragment layout = *layout_of(loop);
    if (std::erase_if(layout.reg, ignored) == 0) continue;
    for (layout::Digits* digits : {&layout.lane, &layout.warp}) {
      for (layout::Digit& digit : *digits) digit = ignored(digit) ? layout::Digit{digit.extent} : digit;
    }
    SmallVector<int64_t> shape(loop.getShape());
    Builder builder(load);
    builder.setInsertionPoint(loop);
    SmallVector<Value> kept(loop.getBody()->getArguments());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((axes >> axis & 1) == 0) std::tie(shape[axis], kept[axis]) = std::pair(1, builder.number(0));
    }
    const Value held = builder.alloc(dtype_of(load.getMemory()), shape, layout, name_of(load.getMemory()) + "_held");
    llvm::SetVector<Operation*> slice;
    add_backward_slice(load, loop, slice);
    set_layout(builder.parallel(shape, "load " + name_of(load.getMemory()),
                                [&](ValueRange at) {
                                  IRMapping mapping;
                                  mapping.map(loop.getBody()->getArguments(), at);
                                  for (Operation* op : slice) builder.clone(*op, mapping);
                                  builder.make<tile::StoreOp>(builder.clone(*load, mapping)->getResult(0), held, at);
                                }),
               layout);
    load.getMemoryMutable().set(held);
    load.getIndicesMutable().assign(kept);
  }
}

}  // namespace

void hoist_loads(tile::KernelOp kernel) {
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (loop.getLayout()) hoist_from(loop);
  }
}

}  // namespace kiln::compiler
