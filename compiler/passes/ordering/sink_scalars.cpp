// Moves arithmetic that only the work after a loop of gemms needs behind that loop, so that the first gemm does not
// wait for it. Needs: roles split. Guarantees: nothing new; it only saves time.
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

void sink_scalars(tile::KernelOp kernel) {
  auto is_scalar = [](Operation* op) {
    return isa<arith::ArithDialect>(op->getDialect()) ||
           isa<tile::MultipleOp, tile::ClipOp, tile::QuotientByOp, tile::InBandsOp>(op);
  };
  for (Operation* op : collect_backwards<Operation*>(kernel)) {
    if ((is_scalar(op) || isa<tile::LoadOp>(op)) && op->use_empty()) op->erase();
  }
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (llvm::none_of(*loop.getBody(), [](Operation& op) { return is_wgmma(&op); })) continue;
    Block* block = loop->getBlock();
    auto comes_later = [&](Operation* user) { return loop->isBeforeInBlock(block->findAncestorOpInBlock(*user)); };
    SmallVector<Operation*> earlier;
    for (Operation* op = loop->getPrevNode(); op && !holds<tile::MmaOp>(op); op = op->getPrevNode())
      earlier.push_back(op);
    for (Operation* op : earlier) {
      if (is_scalar(op) && llvm::all_of(op->getUsers(), comes_later)) op->moveAfter(loop);
    }
  }
}

}  // namespace kiln::compiler
