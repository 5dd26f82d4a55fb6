// Sends through shared memory whatever the layouts cannot keep in registers.
// Needs: layouts inferred. Guarantees: every access to a fragment is local, and every reduction lies within warps.
// `check_layouts` verifies that.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/locality.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

Value shared_twin(Builder& builder, Value fragment, bool filled) {
  const Value twin =
      builder.alloc(dtype_of(fragment), shape_of(fragment), /*shared=*/true, name_of(fragment) + "_shared");
  if (filled) set_layout(builder.copy(fragment, twin), *layout_of(fragment));
  return twin;
}

bool is_local(tile::ParallelOp loop, const LoopIndexing& indexing, const ElementAccess& access) {
  return !is_fragment(access.memory) || local_registers(loop, *layout_of(loop), indexing, access);
}

void convert_in(tile::ParallelOp loop) {
  // Moving one fragment to shared memory can make the loop exclusive, and so other writes no longer local.
  for (bool changed = true; changed;) {
    const LoopIndexing indexing(loop);
    const SmallVector<ElementAccess> accesses = accesses_in(loop);
    llvm::MapVector<Value, SmallVector<Operation*>> strays;
    for (const ElementAccess& access : accesses) {
      if (!is_local(loop, indexing, access)) strays[access.memory].push_back(access.op);
    }
    changed = !strays.empty();
    for (auto& [fragment, ops] : strays) {
      remark(ops.front(),
             name_of(fragment) + " passes through shared memory here, since other threads hold its elements",
             "index it as the statement that wrote it does, or let its gemms split their warps alike");
      const bool written = writes(effects_of(loop), fragment);
      Builder builder(loop);
      const Value twin = shared_twin(builder, fragment, !overwrites(loop, fragment));
      fragment.replaceUsesWithIf(twin, [&](OpOperand& use) {
        return written ? loop->isAncestor(use.getOwner()) : llvm::is_contained(ops, use.getOwner());
      });
      builder.setInsertionPointAfter(loop);
      if (written) set_layout(builder.copy(twin, fragment), *layout_of(fragment));
    }
  }
}

bool is_stray(tile::LoadOp load) {
  return is_fragment(load.getMemory()) && statement_of(load) == load && !common_register(load);
}

}  // namespace

void convert_layouts(tile::KernelOp kernel) {
  for (const tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) convert_in(loop);
  distribute_collectives(kernel);
  for (tile::LoadOp load : collect<tile::LoadOp>(kernel)) {
    if (!is_stray(load)) continue;
    remark(load,
           name_of(load.getMemory()) + " passes through shared memory here, since every thread needs this element",
           "declare it with alloc_shared");
    Builder builder(load);
    load.getMemoryMutable().set(shared_twin(builder, load.getMemory(), /*filled=*/true));
  }
}

void check_layouts(tile::KernelOp kernel) {
  kernel.walk([&](Operation* op) {
    if (auto load = dyn_cast<tile::LoadOp>(op); load && is_stray(load))
      op->emitOpError("reads an element that some threads lack");
    auto loop = dyn_cast<tile::ParallelOp>(op);
    if (!loop) return;
    if (!loop.getLayout() || layout_of(op)->threads() != threads_of(op) ||
        layout::find_fault(*layout_of(op), loop.getShape())) {
      op->emitOpError("has no valid layout for its threads");
      return;
    }
    const LoopIndexing indexing(loop);
    for (const ElementAccess& access : accesses_in(loop)) {
      if (!is_local(loop, indexing, access)) access.op->emitOpError("needs an element that another thread holds");
    }
  });
}

}  // namespace kiln::compiler
