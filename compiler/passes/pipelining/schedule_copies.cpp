// Moves the fetches of each counted ring ahead, and waits for every other cp.async where it stands.
// Needs: rings fitted. Guarantees: a `tile.copy_wait` comes between each cp.async and the next use of its tile.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Every trip closes one group, empty or not, so that the number to wait for is constant.
void schedule(tile::RingOp ring) {
  SmallVector<Operation*> fetches;
  for (const Value tile : ring.getTiles())
    fetches.push_back(*llvm::find_if(tile.getUsers(), llvm::IsaPred<tile::FetchOp>));
  auto loop = cast<scf::ForOp>(fetches.front()->getParentOp());
  const int ahead = static_cast<int>(ring.getStages()) - 1;
  Builder builder(fetches.front());
  auto fetch_for = [&](Value index, Int trips) {
    in_later_trip(builder, loop, builder(index), index.getType().isInteger(64) ? trips.wide() : trips, fetches,
                  [&](IRMapping& mapping) {
                    builder.make<tile::AcquireOp>(ring);
                    for (Operation* fetch : fetches) builder.clone(*fetch, mapping);
                    builder.make<tile::CommitOp>(ring);
                  });
    builder.make<tile::CopyGroupOp>();
  };
  builder.setInsertionPoint(loop);
  builder.repeat(ahead, 1, 1, "stage", [&](Int stage) { fetch_for(loop.getLowerBound(), stage); });

  // One barrier both publishes this trip's slot and frees that of the trip before.
  builder.setInsertionPointToStart(loop.getBody());
  builder.make<tile::WaitOp>(ring);
  builder.make<tile::CopyWaitOp>(ahead - 1, ring.getTiles());
  builder.make<tile::BarrierOp>();
  fetch_for(loop.getInductionVar(), builder.number(ahead));
  for (Operation* fetch : fetches) fetch->erase();
}

bool waits_in_place(Operation* op) {
  auto fetch = dyn_cast_if_present<tile::FetchOp>(op);
  return fetch && fetch.getEngine() == tile::Engine::async && !ring_of(fetch.getTile());
}

bool reads_input(tile::FetchOp fetch) {
  auto declared = root_of(fetch.getTensor()).getDefiningOp<tile::TensorOp>();
  return declared && declared.getKind() == tile::TensorKind::input;
}

}  // namespace

void schedule_copies(tile::KernelOp kernel) {
  for (tile::RingOp ring : collect<tile::RingOp>(kernel)) {
    if (!ring.getHanded() && !ring.getThroughRegisters()) schedule(ring);
  }

  // Neighbouring fetches share a wait.
  SmallVector<Value> pending;
  for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel)) {
    if (!waits_in_place(fetch)) continue;
    pending.push_back(fetch.getTile());
    Operation* next = fetch->getNextNode();
    while (next && next->getNumRegions() == 0 && next->getNumResults() > 0 && effects_of(next).empty())
      next = next->getNextNode();
    if (waits_in_place(next) && reads_input(fetch) && !llvm::is_contained(pending, cast<tile::FetchOp>(next).getTile()))
      continue;
    Builder builder(fetch);
    builder.setInsertionPointAfter(fetch);
    builder.make<tile::CopyGroupOp>();
    builder.make<tile::CopyWaitOp>(0, pending);
    pending.clear();
  }
}

}  // namespace kiln::compiler
