// Moves dims and arguments to the front. Needs: a verified program. Guarantees: declarations stand before the grid.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

void hoist_declarations(tile::KernelOp kernel) {
  tile::GridOp grid = grid_of(kernel);
  llvm::SetVector<Operation*> moved;
  for (Operation& op : *kernel.getBody()) {
    if (!isa<tile::DimOp, tile::ScalarOp, tile::TensorOp>(op)) continue;
    add_backward_slice(&op, kernel, moved);
    moved.insert(&op);
  }
  // In the order of the text, which is the order of the arguments.
  for (Operation& op : llvm::make_early_inc_range(llvm::make_range(grid->getIterator(), kernel.getBody()->end()))) {
    if (moved.contains(&op)) op.moveBefore(grid);
  }
}

}  // namespace kiln::compiler
