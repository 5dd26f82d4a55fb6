// Asks L2 for a producer's first tiles before the wait for the kernel before. L2 stays coherent with what that one
// still writes, so this needs no promise from the caller.
// Needs: fetches expanded. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Keeps the fetches and their arithmetic. False if that reads memory, which may not be ready.
bool keep_fetches(Block& block, int trips) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.hasTrait<OpTrait::IsTerminator>()) continue;
    if (auto fetch = dyn_cast<tile::FetchOp>(op)) {
      fetch.setToCache(true);
      continue;
    }
    if (op.use_empty() && !holds<tile::FetchOp>(&op)) {
      op.erase();
      continue;
    }
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (!loop.getInductionVar().getType().isInteger(32)) return false;
      Builder builder(loop);
      const Int reach = builder(loop.getStep()).wide() * std::clamp(stages_of(loop), 1, trips);
      loop.setUpperBound(min(reach + loop.getLowerBound(), loop.getUpperBound()).narrow());
    } else if (!isa<scf::IfOp>(op) && (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))) {
      return false;
    }
    for (Region& region : op.getRegions()) {
      if (!region.empty() && !keep_fetches(region.front(), trips)) return false;
    }
  }
  return true;
}

}  // namespace

void warm_cache(tile::KernelOp kernel) {
  const int trips = schedule_of(kernel).warm_trips.value_or(0);
  for (tile::RolesOp roles : collect<tile::RolesOp>(kernel)) {
    if (trips == 0 || !holds<tile::FetchOp>(roles)) continue;
    Builder builder(roles);
    auto holder = builder.make<scf::IfOp>(builder.truth(true).value, /*withElseRegion=*/false);
    builder.setInsertionPoint(holder.thenYield());
    IRMapping mapping;
    for (Operation& op : roles.getProducer().front()) builder.clone(op, mapping);
    if (keep_fetches(*holder.thenBlock(), trips)) {
      for (Operation& op : llvm::make_early_inc_range(holder.thenBlock()->without_terminator())) op.moveBefore(holder);
    }
    holder.erase();
  }
}

}  // namespace kiln::compiler
