// Folds constants, hoists what does not vary out of parallel loops, and removes repeated and dead ops.
// Needs: nothing. Guarantees: inside `tile.parallel`, a value without effects depends on something in the loop.
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "compiler/analysis/facts.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

void simplify(tile::KernelOp kernel) {
  for (Operation* op : collect<Operation*>(kernel)) {
    const auto divisor =
        isa<arith::DivSIOp, arith::RemSIOp>(op) ? getConstantIntValue(op->getOperand(1)) : std::nullopt;
    if (!divisor || !facts_of(op->getOperand(0)).within(0, *divisor)) continue;
    op->getResult(0).replaceAllUsesWith(
        isa<arith::RemSIOp>(op) ? op->getOperand(0) : Builder(op).number(0, op->getResult(0).getType()).value);
  }
  // No device op traps, so even a division may run where it is not needed.
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    for (Operation* op : collect<Operation*>(loop)) {
      if (op == loop || op->getNumRegions() > 0 || op->getNumResults() == 0 || !isMemoryEffectFree(op)) continue;
      auto inside = [&](Value value) { return loop.getBodyRegion().isAncestor(value.getParentRegion()); };
      if (llvm::none_of(op->getOperands(), inside)) op->moveBefore(loop);
    }
  }

  MLIRContext* context = kernel.getContext();
  RewritePatternSet patterns(context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(1).setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  (void)applyPatternsGreedily(kernel, std::move(patterns), config);  // stopping early is harmless

  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

}  // namespace kiln::compiler
