#include "compiler/passes/pipelining/peel.h"

#include <mlir/IR/IRMapping.h>

#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

llvm::SetVector<Operation*> inputs_of(scf::ForOp loop, ArrayRef<Operation*> tail) {
  llvm::SetVector<Operation*> inputs;
  for (Operation* op : tail) add_backward_slice(op, loop, inputs);
  inputs.remove_if([&](Operation* op) { return llvm::is_contained(tail, op); });
  return inputs;
}

Statements clone_tail(Builder& builder, scf::ForOp loop, Value index, ArrayRef<Operation*> tail) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), index);
  for (Operation* op : inputs_of(loop, tail)) builder.clone(*op, mapping);
  return llvm::map_to_vector(tail, [&](Operation* op) { return builder.clone(*op, mapping); });
}

}  // namespace

bool may_lag(scf::ForOp loop, ArrayRef<Operation*> tail) {
  DenseSet<Value> seen;
  auto has_spare_slot = [&](tile::WaitOp wait) {
    auto ring = wait.getRing().getDefiningOp<tile::RingOp>();
    return wait->getParentOp() == loop && ring.getHanded() && ring.getStages() >= 2 && seen.insert(ring).second;
  };
  const llvm::SetVector<Operation*> inputs = inputs_of(loop, tail);
  auto in_tail = [&](Operation* user) {
    return llvm::is_contained(tail, loop.getBody()->findAncestorOpInBlock(*user));
  };
  auto feeds_tail = [&](Value carried) {
    return llvm::any_of(carried.getUsers(), [&](Operation* user) { return inputs.contains(user) || in_tail(user); });
  };
  return llvm::all_of(collect<tile::WaitOp>(loop), has_spare_slot) &&
         llvm::none_of(loop.getRegionIterArgs(), feeds_tail) &&
         llvm::all_of(inputs, [](Operation* op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }) &&
         llvm::all_of(tail, [&](Operation* op) { return llvm::all_of(op->getUsers(), in_tail); });
}

Statements lag(scf::ForOp loop, Statements tail, Operation* place) {
  // The tail's tiles live into the next trip.
  for (Operation* op : tail) {
    for (const Effect& effect : effects_of(op)) {
      Operation* alloc = effect.root.getDefiningOp();
      if (alloc == place) place = place->getNextNode();
      if (alloc->getParentOp() == loop) alloc->moveBefore(loop);
    }
  }
  llvm::erase_if(tail, [&](Operation* op) { return op->getParentOp() != loop; });

  Builder builder(loop);
  const Int begin = builder(loop.getLowerBound()), step = builder(loop.getStep());
  const bool carries = loop.getNumResults() > 0;
  auto outer = builder.make<scf::IfOp>(loop.getResultTypes(), (begin < loop.getUpperBound()).value,
                                       /*addThenBlock=*/true, /*addElseBlock=*/carries);
  loop.replaceAllUsesWith(outer.getResults());
  if (carries) {
    builder.setInsertionPointToEnd(outer.elseBlock());
    builder.make<scf::YieldOp>(loop.getInitArgs());
  }
  builder.setInsertionPointToEnd(outer.thenBlock());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), begin.value);
  mapping.map(loop.getRegionIterArgs(), loop.getInitArgs());
  for (Operation& op : loop.getBody()->without_terminator()) {
    if (!llvm::is_contained(tail, &op)) builder.clone(op, mapping);
  }
  loop.getInitArgsMutable().assign(
      llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) { return mapping.lookupOrDefault(value); }));
  loop.setLowerBound(begin + step);
  loop->moveBefore(outer.thenBlock(), outer.thenBlock()->end());
  loop->setAttr(rotated_attribute, builder.getUnitAttr());
  clone_tail(builder, loop, begin + (builder(loop.getUpperBound()) - begin - 1) / step * step, tail);
  builder.make<scf::YieldOp>(loop.getResults());

  builder.setInsertionPoint(place);
  const Statements moved = clone_tail(builder, loop, builder(loop.getInductionVar()) - step, tail);
  for (Operation* op : llvm::reverse(tail)) op->erase();
  return moved;
}

}  // namespace kiln::compiler
