// Lets the warpgroups of a rotated loop issue their gemms in turn, so that one multiplies while the others do the rest.
// Needs: barriers placed. Guarantees: no barrier stands in a loop that takes turns.
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void make_turn(Operation* first, Operation* last) {
  Builder builder(first);
  builder.make<tile::TakeTurnOp>();
  builder.setInsertionPointAfter(last);
  builder.make<tile::PassTurnOp>();
}

void turn_in_each_trip(scf::ForOp loop) {
  Operation* first = *loop.getBody()->getOps<tile::MmaOp>().begin();
  Operation* last = first;
  for (Operation* op = first; isa<tile::MmaOp, tile::WaitOp>(op); op = op->getNextNode()) {
    if (isa<tile::MmaOp>(op)) last = op;
  }
  make_turn(first, last);
}

// The first trip stands before the loop. Its turn lasts from its gemms to the end of its first reduction.
void turn_in_first_trip(scf::ForOp loop) {
  auto reductions = loop->getBlock()->getOps<tile::WarpReduceOp>();
  Operation *first = nullptr, *last = reductions.empty() ? nullptr : *reductions.begin();
  for (Operation* op = last; op && !holds<tile::WaitOp, tile::BarrierOp, tile::MeetOp>(op); op = op->getPrevNode()) {
    if (isa<tile::MmaOp>(op)) first = op;
  }
  if (first && last->isBeforeInBlock(loop)) make_turn(first, last);
}

}  // namespace

void take_turns(tile::KernelOp kernel) {
  const int warpgroups = threads_of(kernel) / 128;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (!loop->hasAttr(rotated_attribute) || holds<tile::BarrierOp>(loop)) continue;
    // Two stay apart once they are. If they start together, they may stay so, and lose a twentieth.
    if (warpgroups == 2) turn_in_first_trip(loop);
    if (warpgroups > 2) turn_in_each_trip(loop);
  }
}

}  // namespace kiln::compiler
