// Gives the loads of handed rings, and the control flow around them, to producer warps.
// Needs: blocks placed. Guarantees: only the producer acquires, loads into and commits a handed ring. Both roles meet
// before and after each statement that writes a tile which is handed back.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_handed(Operation* op) {
  const std::optional<Load> load = Load::of(op);
  tile::RingOp ring = load ? ring_of(load->tile) : nullptr;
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

// Each meeting stands in a block that the producer runs anyway.
void meet_around_writes(tile::RolesOp roles, llvm::SetVector<Operation*>& needed) {
  llvm::SetVector<Operation*> statements;
  for (const Effect& effect : effects_of(roles)) {
    if (!effect.writes || !effect.root.getDefiningOp()->hasAttr(handed_back_attribute)) continue;
    Operation* statement = effect.op;
    while (!needed.contains(statement->getParentOp())) statement = statement->getParentOp();
    statements.insert(statement);
  }
  for (Operation* statement : statements) {
    Builder builder(statement);
    if (!isa_and_present<tile::MeetOp>(statement->getPrevNode())) needed.insert(builder.make<tile::MeetOp>());
    builder.setInsertionPointAfter(statement);
    needed.insert(builder.make<tile::MeetOp>());
  }
}

}  // namespace

void split_roles(tile::KernelOp kernel) {
  for (tile::RolesOp roles : collect<tile::RolesOp>(kernel)) {
    const SmallVector<Operation*> handed = llvm::filter_to_vector(collect<Operation*>(roles), is_handed);
    llvm::SetVector<Operation*> originals, needed;
    int64_t bytes_without_tma = 0;
    for (Operation* op : handed) {
      const std::optional<Load> load = Load::of(op);
      if (!load) continue;
      if (const std::string obstacle = obstacle_to_producer(*load, originals); !obstacle.empty()) {
        op->emitOpError("is in a handed ring, but ") << obstacle;
        return;
      }
      if (load->engine() != tile::Engine::tma) bytes_without_tma += load->bytes();
    }
    meet_around_writes(roles, originals);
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
