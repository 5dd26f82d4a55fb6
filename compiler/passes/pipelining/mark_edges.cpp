// Finds the TMA fetches whose window may reach past a tensor's end at the same place from trip to trip. TMA takes
// about three times as long to fill a line with zeros as to load one, and a slot that holds those zeros keeps them.
// Needs: fetches expanded. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_invariant(Value value, scf::ForOp loop) {
  auto is_given_inside = [&](Value operand) {
    return isa<BlockArgument>(operand) && loop->isAncestor(operand.getParentBlock()->getParentOp());
  };
  Operation* source = value.getDefiningOp();
  if (!source || !loop->isAncestor(source)) return !is_given_inside(value);
  llvm::SetVector<Operation*> slice;
  add_backward_slice(source, loop, slice);
  slice.insert(source);
  return llvm::none_of(slice, [&](Operation* op) {
    return op->getNumRegions() > 0 || llvm::any_of(op->getOperands(), is_given_inside);
  });
}

bool mark_along(tile::FetchOp fetch, int axis) {
  constexpr int least_lines = 8, most_strips = 10;
  const Transfer transfer = Transfer::of(fetch);
  const Value index = transfer.indices[transfer.axes[axis]];
  const Bounds bounds = bounds_of(transfer.tensor, transfer.axes[axis]);
  int loops = 0;
  auto loop = dyn_cast<scf::ForOp>(fetch->getParentOp());
  for (; loop && is_invariant(index, loop) && is_invariant(bounds.high, loop);
       loop = dyn_cast<scf::ForOp>(loop->getParentOp()))
    ++loops;
  const int extent = static_cast<int>(transfer.layout.shape[axis]), box = transfer.box()[axis];
  const Facts start = facts_of(index), end = facts_of(bounds.high);
  if (loops == 0 || start.high <= end.low - extent || (start.multiple % extent == 0 && end.multiple % extent == 0))
    return false;
  if (axis == transfer.layout.unit_axis) {
    if (box == extent) return false;
  } else if (bounds.is_clipped()) {
    int strip = least_lines;
    while (strip < extent && (extent % strip != 0 || extent / strip > most_strips)) strip += least_lines;
    if (strip >= extent || strip > box) return false;
    fetch.setStrip(strip);
  }
  fetch.setEdge(axis);
  fetch.setEdgeLoops(loops);
  return true;
}

}  // namespace

void mark_edges(tile::KernelOp kernel) {
  for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel)) {
    auto is_other_write = [&](Operation* user) { return user != fetch && writes(effects_of(user), fetch.getTile()); };
    if (fetch.getAxes().size() != 2 || root_of(fetch.getTile()) != fetch.getTile() ||
        llvm::any_of(users_of(fetch.getTile()), is_other_write))
      continue;
    const int unit_axis = shared_layout_of(fetch.getTile()).unit_axis;
    if (!mark_along(fetch, 1 - unit_axis)) mark_along(fetch, unit_axis);
  }
}

}  // namespace kiln::compiler
