// Gives the fetches of handed rings, and the control flow around them, to producer warps.
// Needs: blocks placed. Guarantees: only the producer acquires, fetches into and commits a handed ring.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_handed(Operation* op) {
  auto fetch = dyn_cast<tile::FetchOp>(op);
  tile::RingOp ring = fetch ? ring_of(fetch.getTile()) : nullptr;
  if (isa<tile::AcquireOp, tile::CommitOp>(op)) ring = op->getOperand(0).getDefiningOp<tile::RingOp>();
  return ring && ring.getHanded();
}

// Erases the ops that are not needed. A carried value that only they computed becomes zero, and nothing reads it.
void prune(Block& block, const llvm::SetVector<Operation*>& needed) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.hasTrait<OpTrait::IsTerminator>() || is_handed(&op)) continue;
    if (needed.contains(&op)) {
      for (Region& region : op.getRegions()) {
        if (!region.empty()) prune(region.front(), needed);
      }
      continue;
    }
    for (Value result : op.getResults()) {
      if (!result.use_empty()) result.replaceAllUsesWith(Builder(&op).zero(result.getType()));
    }
    op.erase();
  }
}

}  // namespace

void split_roles(tile::KernelOp kernel) {
  for (tile::RolesOp roles : collect<tile::RolesOp>(kernel)) {
    const SmallVector<Operation*> handed = llvm::filter_to_vector(collect<Operation*>(roles), is_handed);
    llvm::SetVector<Operation*> originals, needed;
    int64_t bytes_without_tma = 0;
    for (Operation* op : handed) {
      auto fetch = dyn_cast<tile::FetchOp>(op);
      if (!fetch) continue;
      if (const std::string obstacle = obstacle_to_producer(fetch, originals); !obstacle.empty()) {
        fetch.emitOpError("is in a handed ring, but ") << obstacle;
        return;
      }
      if (fetch.getEngine() != tile::Engine::tma) bytes_without_tma += shared_layout_of(fetch.getTile()).bytes();
    }
    constexpr int one_warps_worth = 4096;
    roles.setWarps(bytes_without_tma > one_warps_worth ? 4 : 1);

    IRMapping mapping;
    OpBuilder builder = OpBuilder::atBlockBegin(&roles.getProducer().front());
    for (Operation& op : roles.getConsumer().front()) builder.clone(op, mapping);
    for (Operation* op : originals) needed.insert(mapping.lookupOrNull(op));
    prune(roles.getProducer().front(), needed);
    for (Operation* op : handed) op->erase();
  }
}

}  // namespace kiln::compiler
