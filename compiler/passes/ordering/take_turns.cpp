// Lets the warpgroups of a rotated loop issue their gemms in turn, so that one multiplies while the others do the rest.
// Needs: barriers placed. Guarantees: no barrier stands in a loop that takes turns.
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

void take_turns(tile::KernelOp kernel) {
  constexpr int warpgroup = 128;
  // Two fall into step by themselves, and only lose by the barriers.
  if (threads_of(kernel) < 3 * warpgroup) return;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (!loop->hasAttr(rotated_attribute) || holds<tile::BarrierOp>(loop)) continue;
    Operation* first = *loop.getBody()->getOps<tile::MmaOp>().begin();
    Operation* last = first;
    for (Operation* op = first; isa<tile::MmaOp, tile::WaitOp>(op); op = op->getNextNode()) {
      if (isa<tile::MmaOp>(op)) last = op;
    }
    Builder builder(first);
    builder.make<tile::TakeTurnOp>();
    builder.setInsertionPointAfter(last);
    builder.make<tile::PassTurnOp>();
  }
}

}  // namespace kiln::compiler
