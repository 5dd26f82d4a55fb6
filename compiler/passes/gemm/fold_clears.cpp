// Lets wgmma discard the old accumulator, in place of clearing it.
// Needs: instructions selected. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

void fold_clears(tile::KernelOp kernel) {
  for (tile::MmaOp mma : collect<tile::MmaOp>(kernel)) {
    if (!mma.getWarpgroup() || mma.getAccumulate()) continue;
    Builder builder(mma);
    if (Operation* clear = clear_before(mma, mma.getC())) {
      mma.getAccumulateMutable().assign(builder.truth(false));
      clear->erase();
      continue;
    }
    auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
    Operation* clear = loop ? clear_before(loop, mma.getC()) : nullptr;
    if (!clear) continue;
    auto interferes = [&](Operation* user) { return loop->isAncestor(user) && !isa<tile::MmaOp>(user); };
    auto comes_first = [&](Operation* user) {
      Operation* statement = loop.getBody()->findAncestorOpInBlock(*user);
      return statement && statement->isBeforeInBlock(mma);
    };
    const SmallVector<Operation*> users = users_of(mma.getC());
    // ptxas gives sums that start undefined a value while the loop's other wgmmas run, and then runs each alone.
    auto has_other_sums = [&](tile::MmaOp other) { return other.getC() != mma.getC(); };
    if (llvm::any_of(collect<tile::MmaOp>(loop), has_other_sums)) continue;
    if (llvm::any_of(users, interferes) || llvm::any_of(users, comes_first)) continue;
    mma.getAccumulateMutable().assign(builder(loop.getInductionVar()) > loop.getLowerBound());
    builder.setInsertionPoint(loop);
    builder.branch(builder(loop.getUpperBound()) <= loop.getLowerBound(), [&] { builder.clone(*clear); });
    clear->erase();
  }
}

}  // namespace kiln::compiler
