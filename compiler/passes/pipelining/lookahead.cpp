#include "compiler/passes/pipelining/lookahead.h"

#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The ops under `scope` after which `root` may hold something else: writes, and atomics that let other blocks' in.
SmallVector<Operation*> changes_to(Value root, Operation* scope) {
  SmallVector<Operation*> changes;
  if (is_read_only(root)) return changes;
  for (const Effect& effect : effects_of(scope)) {
    if (effect.writes && (may_alias(effect.root, root) || (is_tensor(root) && is_ordering_atomic(effect.op))))
      changes.push_back(effect.op);
  }
  return changes;
}

// Whether one block may run `first` and later `second`.
bool may_precede(Operation* first, Operation* second) {
  Operation* common = first->getParentOp();
  while (!common->isAncestor(second)) common = common->getParentOp();
  for (Operation* outer = common; !isa<tile::KernelOp>(outer); outer = outer->getParentOp()) {
    if (isa<LoopLikeOpInterface>(outer) && !outer->hasAttr(blocks_attribute)) return true;
  }
  while (first->getParentOp() != common) first = first->getParentOp();
  Operation* other = first->getBlock()->findAncestorOpInBlock(*second);
  return other && first->isBeforeInBlock(other);
}

// The values that a result or an argument of a loop or branch may take.
SmallVector<Value> sources_of(Value value, Operation* owner) {
  const unsigned index =
      isa<OpResult>(value) ? cast<OpResult>(value).getResultNumber() : cast<BlockArgument>(value).getArgNumber();
  if (isa<tile::ParallelOp>(owner)) return {};
  if (auto branch = dyn_cast<scf::IfOp>(owner))
    return {branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)};
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (value.getParentRegion() != &loop.getBefore()) return {loop.getConditionOp().getArgs()[index]};
    return {loop.getInits()[index], loop.getYieldOp().getOperand(index)};
  }
  auto loop = cast<scf::ForOp>(owner);
  if (value == loop.getInductionVar()) return {};
  const unsigned carried = index - (isa<OpResult>(value) ? 0 : 1);
  return {loop.getInitArgs()[carried], loop.getYieldedValues()[carried]};
}

SmallVector<Value> controls_of(Operation* op) {
  if (auto branch = dyn_cast<scf::IfOp>(op)) return {branch.getCondition()};
  if (auto loop = dyn_cast<scf::WhileOp>(op)) return {loop.getConditionOp().getCondition()};
  if (auto loop = dyn_cast<scf::ForOp>(op)) return {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  return op->getOperands();
}

// Whether the producer can wait for the author's threads to write `tile`, without holding up a pipeline.
bool can_hand_back(Value tile) {
  return is_shared(tile) && llvm::none_of(users_of(tile), [&](Operation* user) {
           return writes(effects_of(user), tile) && (pipeline_around(user) || Load::of(statement_of(user)));
         });
}

}  // namespace

int stages_of(scf::ForOp loop) {
  auto stages = loop->getAttrOfType<IntegerAttr>(tile::stages_attribute);
  return stages ? static_cast<int>(stages.getInt()) : 0;
}

scf::ForOp pipeline_around(Operation* op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  while (loop && stages_of(loop) < 2) loop = loop->getParentOfType<scf::ForOp>();
  return loop;
}

tile::RingOp declare_ring(tile::KernelOp kernel, ArrayRef<Value> tiles, int stages, bool handed) {
  tile::GridOp grid = grid_of(kernel);
  for (const Value tile : tiles) tile.getDefiningOp()->moveBefore(grid);
  Builder builder(grid);
  builder.setLoc(without_name(tiles.front().getLoc()));
  return builder.make<tile::RingOp>(tile::RingType::get(kernel.getContext()), tiles, stages, handed, false, false,
                                    IntegerAttr());
}

std::string obstacle_to_lookahead(Operation* load, scf::ForOp loop) {
  if (load->getParentOp() == loop) return obstacle_to_address(load, loop);
  return "it stands in a branch or an inner loop; help: take it out, since out of range it reads zeros anyway";
}

std::string obstacle_to_address(Operation* load, scf::ForOp loop) {
  llvm::SetVector<Operation*> slice;
  add_backward_slice(load, loop, slice);
  slice.insert(load);
  for (Operation* op : slice) {
    if (has_hidden_effects(op))
      return "its statement has other effects; help: load into a tile in a statement of its own";
    for (const Effect& effect : effects_of(op)) {
      if (op == load && effect.writes) continue;
      // Reading one may yet take a copy through shared memory, which could not run ahead with it.
      if (is_fragment(effect.root))
        return "its address depends on the fragment " + name_of(effect.root) +
               "; help: compute that before the loop, in a shared tile";
      const bool is_local = loop->isAncestor(effect.root.getDefiningOp()) && !is_tensor(effect.root);
      if (effect.writes || is_local || !changes_to(effect.root, loop).empty())
        return "the loop may change " + name_of(effect.root) +
               (is_tensor(effect.root) ? "; help: read from an input, and write to another tensor"
                                       : "; help: compute it before the loop");
    }
    for (const Value carried : loop.getRegionIterArgs()) {
      if (llvm::any_of(carried.getUsers(), [&](Operation* user) { return op->isAncestor(user); }))
        return "its address depends on a Var; help: compute it from the loop's index";
    }
  }
  return {};
}

Int trip_after(scf::ForOp loop, Int index) {
  const Int step = (*index.builder)(loop.getStep());
  return index + select(step < (*index.builder)(loop.getUpperBound()) - index, step, 0);
}

IRMapping values_in_trip(Builder& builder, scf::ForOp loop, Value index, ArrayRef<Operation*> loads) {
  llvm::SetVector<Operation*> slice;
  for (Operation* load : loads) add_backward_slice(load, loop, slice);
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), index);
  for (Operation* op : slice) builder.clone(*op, mapping);
  return mapping;
}

void in_later_trip(Builder& builder, scf::ForOp loop, Int index, Int trips, ArrayRef<Operation*> loads,
                   function_ref<void(IRMapping&)> body) {
  const Int distance = trips * loop.getStep();
  builder.branch(distance < builder(loop.getUpperBound()) - index, [&] {
    IRMapping mapping = values_in_trip(builder, loop, index + distance, loads);
    body(mapping);
  });
}

std::string obstacle_to_producer(const Load& load, llvm::SetVector<Operation*>& needed) {
  tile::KernelOp kernel = kernel_of(load.op);
  const Value source = root_of(load.tensor);
  if (llvm::any_of(changes_to(source, kernel), [&](Operation* change) { return may_precede(change, load.op); }))
    return "the block may change " + name_of(source) +
           " before it; help: write to another tensor, or in another kernel";
  llvm::SetVector<Operation*> ops;
  llvm::SetVector<Value> values;
  auto need = [&](Operation* op) {
    for (; op != kernel && ops.insert(op); op = op->getParentOp()) values.insert_range(controls_of(op));
  };
  load.op->walk(need);
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    Operation* owner = isa<OpResult>(value) ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    if (isa<tile::AllocOp>(owner)) continue;
    if (isa<tile::MergeOp, tile::ClusterMergeOp>(owner))
      return "only the part that merges the sums needs it; help: load it before the loop of gemms";
    need(owner);
    if (owner->getNumRegions() > 0) values.insert_range(sources_of(value, owner));
    auto read = dyn_cast<tile::LoadOp>(owner);
    if (!read) continue;
    const Value root = root_of(read.getMemory());
    if (is_tensor(root) ? !changes_to(root, kernel).empty() : !can_hand_back(root))
      return "it depends on " + name_of(root) +
             ", which the block writes; help: keep that in a shared tile, computed before the loop";
  }
  needed.insert_range(ops);
  return {};
}

}  // namespace kiln::compiler
