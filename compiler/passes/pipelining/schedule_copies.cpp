// Moves the loads of each counted ring ahead, and waits for every other cp.async where it stands.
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
  for (const Load& load : loads_in(kernel_of(ring))) {
    if (ring_of(load.tile) == ring) fetches.push_back(load.op);
  }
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

bool waits_in_place(const Load& load) { return load.engine() == tile::Engine::async && !ring_of(load.tile); }

}  // namespace

void schedule_copies(tile::KernelOp kernel) {
  for (tile::RingOp ring : collect<tile::RingOp>(kernel)) {
    if (!ring.getHanded() && !ring.getThroughRegisters()) schedule(ring);
  }

  // Neighbouring loads share a wait.
  SmallVector<Load> pending;
  for (const Load& load : loads_in(kernel)) {
    if (!waits_in_place(load)) continue;
    pending.push_back(load);
    Operation* op = load.op->getNextNode();
    while (op && op->getNumRegions() == 0 && op->getNumResults() > 0 && effects_of(op).empty()) op = op->getNextNode();
    const std::optional<Load> next = op ? Load::of(op) : std::nullopt;
    auto may_overlap = [&](const Load& earlier) {
      return earlier.is_apart_from(*next) && (earlier.tile == next->tile || !touches(effects_of(op), earlier.tile));
    };
    if (next && waits_in_place(*next) && is_read_only(load.tensor) && llvm::all_of(pending, may_overlap)) continue;
    llvm::SetVector<Value> tiles;
    for (const Load& each : pending) tiles.insert(each.tile);
    Builder builder(load.op);
    builder.setInsertionPointAfter(load.op);
    builder.make<tile::CopyGroupOp>();
    builder.make<tile::CopyWaitOp>(0, tiles.getArrayRef());
    pending.clear();
  }
}

}  // namespace kiln::compiler
