// Moves the release of a slot that a wgmma reads to where the wgmma is waited for anyway, or else into the next trip,
// so that the tensor cores never run dry for it.
// Needs: roles split, loops rotated. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Whether `op` must wait for `mma`.
bool awaits(Operation* op, tile::MmaOp mma) {
  if (isa<tile::ReleaseOp, tile::WaitOp>(op)) return false;
  if (is_wgmma(op) && cast<tile::MmaOp>(op).getC() == mma.getC()) return false;
  return conflict(effects_of(op), effects_of(mma));
}

// The wgmma that is still running when the release comes, if one is.
tile::MmaOp running_before(tile::ReleaseOp release) {
  for (Operation* op = release->getPrevNode(); op; op = op->getPrevNode()) {
    if (is_wgmma(op)) return conflict(effects_of(op), effects_of(release)) ? cast<tile::MmaOp>(op) : nullptr;
    if (!isa<tile::ReleaseOp>(op)) break;
  }
  return nullptr;
}

void defer_to_next_trip(tile::ReleaseOp release, tile::MmaOp mma, scf::ForOp loop) {
  tile::MmaOp first;
  for (Operation& op : *loop.getBody()) {
    if (awaits(&op, mma) || (op.getNumRegions() > 0 && holds<tile::WaitOp, tile::MmaOp>(&op))) return;
    if (is_wgmma(&op)) {
      first = cast<tile::MmaOp>(op);
      break;
    }
  }
  const auto waits = llvm::count_if(collect<tile::WaitOp>(loop),
                                    [&](tile::WaitOp wait) { return wait.getRing() == release.getRing(); });
  if (!first || !may_outlast_trip(mma, loop) || waits != 1) return;

  Builder builder(release);
  Operation* wait = first->getNextNode();
  builder.setInsertionPoint(wait);
  builder.setInsertionPointAfter(isa<tile::MmaWaitOp>(wait) ? wait : builder.make<tile::MmaWaitOp>(1, ValueRange()));
  builder.branch(builder(loop.getInductionVar()) > loop.getLowerBound(),
                 [&] { builder.clone(*release)->setAttr(settled_attribute, builder.getUnitAttr()); });
  builder.setInsertionPointAfter(loop);
  builder.branch(builder(loop.getLowerBound()) < loop.getUpperBound(), [&] { builder.clone(*release); });
  release.erase();
}

void sink(tile::ReleaseOp release, tile::MmaOp mma) {
  Operation* stop = release->getNextNode();
  SmallVector<tile::MmaOp> issued{mma};  // they end in this order
  for (; stop && !stop->hasTrait<OpTrait::IsTerminator>(); stop = stop->getNextNode()) {
    auto wait = dyn_cast<tile::WaitOp>(stop);
    const bool blocks = wait ? wait.getRing() == release.getRing() : holds<tile::WaitOp>(stop);
    if (blocks || llvm::any_of(issued, [&](tile::MmaOp each) { return awaits(stop, each); }))
      return release->moveBefore(stop);
    if (is_wgmma(stop)) issued.push_back(cast<tile::MmaOp>(stop));
  }
  auto loop = dyn_cast<scf::ForOp>(release->getParentOp());
  const bool has_room = release.getRing().getDefiningOp<tile::RingOp>().getStages() >= 2;
  if (stop) release->moveBefore(stop);
  if (loop && has_room && !loop->hasAttr(rotated_attribute) && !loop->hasAttr(blocks_attribute))
    defer_to_next_trip(release, mma, loop);
}

}  // namespace

void sink_releases(tile::KernelOp kernel) {
  SmallVector<std::pair<tile::ReleaseOp, tile::MmaOp>> held;
  for (const tile::ReleaseOp release : collect<tile::ReleaseOp>(kernel)) {
    if (const tile::MmaOp mma = running_before(release)) held.emplace_back(release, mma);
  }
  for (auto [release, mma] : held) sink(release, mma);
}

}  // namespace kiln::compiler
