#include "compiler/analysis/influence.h"

#include "compiler/analysis/loads.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

Influence::Influence(ValueRange values) {
  SmallVector<Operation*> work;
  for (const Value value : values) llvm::append_range(work, value.getUsers());
  while (!work.empty()) {
    Operation* op = work.pop_back_val();
    if (op->hasTrait<OpTrait::IsTerminator>()) op = op->getParentOp();
    if (!ops.insert(op).second) continue;
    llvm::append_range(work, op->getUsers());
    for (Region& region : op->getRegions()) {
      for (const Value argument : region.getArguments()) llvm::append_range(work, argument.getUsers());
    }
    steers_fetches |= op->getNumRegions() > 0 && !isa<tile::ParallelOp>(op) && !loads_in(op).empty();
  }
}

}  // namespace kiln::compiler
