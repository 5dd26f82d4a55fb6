// Lays each gather out over its threads, and takes the costly parts of its rows' addresses out of it: out of the loops
// that do not change them, or else before the wait for a free slot, so that all of a thread's loads overlap.
// Needs: copies scheduled. Guarantees: each gather has a layout.
#include <mlir/IR/Dominance.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/layouts/hold.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

int axis_of_runs(tile::ParallelOp gather, int run) {
  const LoopIndexing indexing(gather);
  const CopyLoop copy = *CopyLoop::of(gather);
  const ElementAccess from = *ElementAccess::of(copy.load), to = *ElementAccess::of(copy.store);
  const int rank = static_cast<int>(gather.getShape().size());
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (gather.getShape()[axis] % run == 0 && gather.getShape()[axis] > 1 &&
        indexing.is_contiguous(from, unit_axis_of(from.memory), axis, std::max(run, 2)) &&
        indexing.is_contiguous(to, unit_axis_of(to.memory), axis, run))
      return axis;
  }
  return rank - 1;
}

class Hoister {
 public:
  Hoister(tile::ParallelOp gather, int along, Operation* anchor)
      : gather_(gather), indexing_(gather), along_(along), anchor_(anchor) {}

  void hoist() {
    for (Operation* op : collect_backwards<Operation*>(gather_)) {
      if (op->getNumResults() > 0 && isOpTriviallyDead(op)) op->erase();
    }
    SmallVector<Value> worthwhile;
    for (Operation& op : *gather_.getBody()) {
      if (op.getNumResults() != 1 || cost_of(op.getResult(0)) != Cost::high) continue;
      const Value value = op.getResult(0);
      auto stays = [&](Operation* user) {
        return user->getNumResults() != 1 || !is_number(user->getResult(0)) ||
               cost_of(user->getResult(0)) == Cost::impossible;
      };
      if (is_number(value) && llvm::any_of(op.getUsers(), stays)) worthwhile.push_back(value);
    }
    // The last first, since it may come from the others.
    for (const Value value : llvm::reverse(worthwhile))
      hold_before(anchor_, gather_, value, indexing_.axes_of(value), "row")
          ->setAttr(ahead_attribute, UnitAttr::get(gather_.getContext()));
  }

 private:
  enum class Cost : std::uint8_t { low, high, impossible };

  static bool is_number(Value value) { return value.getType().isInteger(32) || value.getType().isInteger(64); }

  // Of computing `value` before the anchor.
  Cost cost_of(Value value) {
    if (const auto known = costs_.find(value); known != costs_.end()) return known->second;
    if (dominance_.properlyDominates(value, anchor_)) return Cost::low;
    if ((indexing_.axes_of(value) >> along_ & 1) != 0) return Cost::impossible;
    Operation* op = value.getDefiningOp();
    if (!op) return value.getParentBlock() == gather_.getBody() ? Cost::low : Cost::impossible;
    auto load = dyn_cast<tile::LoadOp>(op);
    if (op->getNumRegions() > 0 ||
        (load ? !is_read_only(load.getMemory()) || op == CopyLoop::of(gather_)->load : !isMemoryEffectFree(op)))
      return Cost::impossible;
    // A division is only worth registers where it leaves a loop.
    const bool divides =
        isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(
            op) &&
        !facts_of(op->getOperand(1)).is_constant() && isa<scf::ForOp>(anchor_);
    Cost cost = (load || divides) && gather_->isAncestor(op) ? Cost::high : Cost::low;
    for (const Value operand : op->getOperands()) cost = std::max(cost, cost_of(operand));
    return costs_[value] = cost;
  }

  tile::ParallelOp gather_;
  LoopIndexing indexing_;
  int along_;
  Operation* anchor_;
  DominanceInfo dominance_;
  DenseMap<Value, Cost> costs_;
};

}  // namespace

void hoist_rows(tile::KernelOp kernel) {
  constexpr int most_rows = 16;  // of a thread
  for (const Load& load : loads_in(kernel)) {
    auto gather = dyn_cast<tile::ParallelOp>(load.op);
    if (!gather) continue;
    const int run = static_cast<int>(gather->getAttrOfType<IntegerAttr>(async_attribute).getInt());
    const int along = axis_of_runs(gather, run);
    set_layout(gather, layout::spread(gather.getShape(), threads_of(gather), along, run));
    if (layout::without_axis(*layout_of(gather), along).registers() > most_rows) continue;

    Operation* start = gather;
    while (start->getPrevNode() && (isa<tile::AcquireOp>(start->getPrevNode()) || Load::of(start->getPrevNode())))
      start = start->getPrevNode();
    if (auto loop = gather->getParentOfType<scf::ForOp>()) Hoister(gather, along, loop).hoist();
    Hoister(gather, along, start).hoist();
  }
}

}  // namespace kiln::compiler
