// Takes loads of global memory out of a parallel loop: those that ignore some of its axes, so that each is done once,
// and the few of a small epilogue, which then travel while the gemms before it run.
// Needs: layouts converted. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/liveness.h"
#include "compiler/passes/layouts/hold.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Early loads stop once a thread's fragments would take more registers than this.
constexpr int plenty = 48;

// The loop of gemms before `statement`, if a load of `root` gives the same before that loop as it does here.
Operation* gemms_before(Operation* statement, Value root) {
  auto merged = dyn_cast<scf::IfOp>(statement->getParentOp());
  for (Operation* op = statement->getPrevNode(); op; op = op->getPrevNode()) {
    if (has_hidden_effects(op) || writes(writes_of(op), root)) return nullptr;
    if (isa<scf::ForOp>(op) && holds<tile::MmaOp>(op)) return op;
  }
  const bool follows_merge =
      merged && isa_and_present<tile::MergeOp, tile::ClusterMergeOp>(merged.getCondition().getDefiningOp());
  return follows_merge ? gemms_before(merged, root) : nullptr;
}

bool is_known_at(Operation* anchor, Operation* load) {
  llvm::SetVector<Operation*> slice;
  add_backward_slice(load, anchor->getParentOp(), slice);
  return llvm::all_of(slice, [&](Operation* op) {
    return (op->getBlock() == anchor->getBlock() && op->isBeforeInBlock(anchor)) ||
           (op->getNumRegions() == 0 && isMemoryEffectFree(op) && !isa<tile::AllocOp>(op));
  });
}

// Whether the loop writes the load's tensor only afterwards, and only at the element that it has read.
bool is_updated_at_most(tile::ParallelOp loop, tile::LoadOp load) {
  return llvm::all_of(effects_of(loop), [&](const Effect& effect) {
    return !effect.writes || !may_alias(effect.root, root_of(load.getMemory())) || updates_in_place(load, effect.op);
  });
}

void hoist_from(tile::KernelOp kernel, tile::ParallelOp loop) {
  const LoopIndexing indexing(loop);
  const Effects written = writes_of(loop);
  if (has_hidden_effects(loop)) return;
  for (tile::LoadOp load : llvm::to_vector(loop.getBody()->getOps<tile::LoadOp>())) {
    const bool plain =
        llvm::all_of(load->getOperands(), [&](Value operand) { return indexing.is_arithmetic(operand); });
    if (!is_tensor(load.getMemory()) || !plain) continue;
    const Value root = root_of(load.getMemory());
    const unsigned axes = indexing.axes_of(load);
    auto is_ignored = [&](const layout::Digit& digit) { return (axes >> digit.axis & 1) == 0; };
    Operation* anchor = gemms_before(loop, root);
    if (!anchor || !is_known_at(anchor, load) || !is_updated_at_most(loop, load) ||
        fragment_registers(kernel) + layout_of(loop)->registers() > plenty) {
      if (writes(written, root) || llvm::none_of(layout_of(loop)->reg, is_ignored)) continue;
      anchor = loop;
    }
    hold_before(anchor, loop, load, axes, name_of(load.getMemory()) + "_held");
  }
}

}  // namespace

void hoist_loads(tile::KernelOp kernel) {
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (loop.getLayout()) hoist_from(kernel, loop);
  }
}

}  // namespace kiln::compiler
