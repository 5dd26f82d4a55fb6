#include "compiler/passes/layouts/hold.h"

#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

layout::Fragment along_only(layout::Fragment layout, unsigned axes) {
  auto ignored = [&](const layout::Digit& digit) {
    return digit.axis != layout::replica && (axes >> digit.axis & 1) == 0;
  };
  std::erase_if(layout.reg, ignored);
  for (layout::Digits* digits : {&layout.lane, &layout.warp}) {
    for (layout::Digit& digit : *digits) digit = ignored(digit) ? layout::Digit{digit.extent} : digit;
  }
  return layout;
}

}  // namespace

tile::ParallelOp hold_before(Operation* anchor, tile::ParallelOp loop, Value value, unsigned axes, const Twine& name) {
  Operation *source = value.getDefiningOp(), *scope = anchor->getParentOp();
  Builder builder(source);
  builder.setInsertionPoint(anchor);
  SmallVector<int64_t> shape(loop.getShape());
  SmallVector<Value> kept(loop.getBody()->getArguments());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1) == 0) std::tie(shape[axis], kept[axis]) = std::pair(1, builder.number(0));
  }
  auto load = dyn_cast<tile::LoadOp>(source);
  const Value held = builder.alloc(dtype_of(load ? load.getMemory() : value), shape, /*shared=*/false, name);
  llvm::SetVector<Operation*> slice;
  add_backward_slice(source, scope, slice);
  slice.insert(source);
  slice.remove_if([&](Operation* op) { return anchor->getBlock() == op->getBlock() && op->isBeforeInBlock(anchor); });
  tile::ParallelOp holder =
      builder.parallel(shape, load ? "load " + name_of(load.getMemory()) : "find the rows", [&](ValueRange at) {
        IRMapping mapping;
        mapping.map(loop.getBody()->getArguments(), at);
        for (Operation* op : slice) builder.clone(*op, mapping);
        builder.make<tile::StoreOp>(mapping.lookup(value), held, at);
      });
  if (loop.getLayout()) {
    set_layout(holder, along_only(*layout_of(loop), axes));
    set_layout(held.getDefiningOp(), *layout_of(holder));
  }
  builder.setInsertionPoint(source);
  value.replaceAllUsesWith(builder.load(held, kept));
  // What only it needed goes too.
  for (Operation* op : llvm::reverse(slice)) {
    if (loop->isAncestor(op) && op->use_empty()) op->erase();
  }
  return holder;
}

}  // namespace kiln::compiler
