// Takes loads of global memory that ignore some of a parallel loop's axes out of it, so that each is done once.
// Needs: layouts converted. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/passes/layouts/hold.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void hoist_from(tile::ParallelOp loop) {
  const LoopIndexing indexing(loop);
  const Effects written = writes_of(loop);
  if (has_hidden_effects(loop)) return;
  for (tile::LoadOp load : llvm::to_vector(loop.getBody()->getOps<tile::LoadOp>())) {
    const bool plain =
        llvm::all_of(load->getOperands(), [&](Value operand) { return indexing.is_arithmetic(operand); });
    if (!is_tensor(load.getMemory()) || !plain || writes(written, root_of(load.getMemory()))) continue;
    const unsigned axes = indexing.axes_of(load);
    auto is_ignored = [&](const layout::Digit& digit) { return (axes >> digit.axis & 1) == 0; };
    if (llvm::any_of(layout_of(loop)->reg, is_ignored))
      hold_before(loop, loop, load, axes, name_of(load.getMemory()) + "_held");
  }
}

}  // namespace

void hoist_loads(tile::KernelOp kernel) {
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (loop.getLayout()) hoist_from(loop);
  }
}

}  // namespace kiln::compiler
