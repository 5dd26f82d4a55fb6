#include "compiler/lowering/tidy.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Also the variables that are only set, which NVRTC would warn of.
void drop_unused(simt::KernelOp function) {
  const auto only_sets = [](Operation* user) {
    auto call = dyn_cast<simt::CallOp>(user);
    return isa<simt::SetOp>(user) || (call && (call.getCallee() == ".fill" || call.getCallee() == ".advance"));
  };
  for (bool again = true; std::exchange(again, false);) {
    for (Operation* op : collect_backwards<Operation*>(function)) {
      if (op != function && isOpTriviallyDead(op)) op->erase();
    }
    for (simt::VariableOp variable : collect<simt::VariableOp>(function)) {
      if (!llvm::all_of(variable->getUsers(), only_sets)) continue;
      for (Operation* set : llvm::to_vector(variable->getUsers())) set->erase();
      variable.erase();
      again = true;
    }
  }
}

void replace_keeping_name(Operation* op, Value value) {
  if (auto name = dyn_cast<NameLoc>(op->getLoc()); name && value.getDefiningOp())
    named(value, name.getName().getValue());
  op->getResult(0).replaceAllUsesWith(value);
}

void drop_promises(simt::KernelOp function) {
  for (tile::MultipleOp promise : collect<tile::MultipleOp>(function)) {
    replace_keeping_name(promise, promise.getValue());
    promise.erase();
  }
}

// A variable that is set once, where it is declared, reads better with an initial value, or as that value.
void merge_first_sets(simt::KernelOp function) {
  for (simt::SetOp set : collect<simt::SetOp>(function)) {
    auto variable = set.getVariable().getDefiningOp<simt::VariableOp>();
    auto is_earlier = [&](Operation* user) {
      return user != set && (isa<simt::SetOp, simt::CallOp>(user) ||
                             !set->isBeforeInBlock(set->getBlock()->findAncestorOpInBlock(*user)));
    };
    if (set.getIndex() || variable.getInitial() || variable->getBlock() != set->getBlock() ||
        llvm::any_of(variable->getUsers(), is_earlier))
      continue;
    variable->moveBefore(set);
    variable.getInitialMutable().assign(set.getValue());
    set.erase();
  }
  for (simt::VariableOp variable : collect<simt::VariableOp>(function)) {
    auto get =
        variable.getInitial() && variable->hasOneUse() ? dyn_cast<simt::GetOp>(*variable->user_begin()) : nullptr;
    if (get && !get.getIndex() && get->getBlock() == variable->getBlock())
      get.replaceAllUsesWith(variable.getInitial());
  }
}

// Such as (x * 16) * 2, (x * 32) >> 4, (x >> 3) * 8 and i64(x) < 32.
Value shorter_form(Operation* op) {
  using namespace arith;
  if (!isa<MulIOp, ShRSIOp, CmpIOp>(op) || !op->getOperand(0).getType().isInteger()) return {};
  Builder builder(op);
  Operation* inner = op->getOperand(0).getDefiningOp();
  const int64_t number = getConstantIntValue(op->getOperand(1)).value_or(0);
  if (!inner || number <= 0 || number >= 1 << 16 || isa<NameLoc>(inner->getLoc())) return {};
  if (auto compare = dyn_cast<CmpIOp>(op)) {
    if (!isa<ExtSIOp>(inner) || !inner->getOperand(0).getType().isInteger(32)) return {};
    return builder.make<CmpIOp>(compare.getPredicate(), inner->getOperand(0), builder.number(number));
  }
  const auto is_exact = [](Operation* product) {
    return isa<MulIOp>(product) && cast<MulIOp>(product).hasNoSignedWrap();
  };
  const int64_t other = inner->getNumOperands() == 2 ? getConstantIntValue(inner->getOperand(1)).value_or(0) : 0;
  if (other <= 0 || other >= 1 << 15 || op->getResult(0).getType().getIntOrFloatBitWidth() < 32) return {};
  const Int x = builder(inner->getOperand(0));
  if (is_exact(op) && is_exact(inner)) return x * (other * number);
  if (is_exact(op) && isa<ShRSIOp>(inner) && other < 16 && number == 1 << other) return x & -number;
  return isa<ShRSIOp>(op) && is_exact(inner) && number < 16 && other % (1 << number) == 0 ? x * (other >> number)
                                                                                          : Value();
}

void shorten_arithmetic(simt::KernelOp function) {
  for (Operation* op : collect<Operation*>(function)) {
    if (const Value shorter = shorter_form(op)) replace_keeping_name(op, shorter);
  }
}

// Whether `term` is among the last of `a && b && ...`.
bool has_term(Value chain, Value term, int farthest = 16) {
  if (chain == term) return true;
  auto both = chain.getDefiningOp<arith::AndIOp>();
  return both && farthest > 0 && (both.getRhs() == term || has_term(both.getLhs(), term, farthest - 1));
}

// Such as `a && b && a`.
void drop_repeated_conditions(simt::KernelOp function) {
  for (arith::AndIOp both : collect<arith::AndIOp>(function)) {
    if (!has_term(both.getLhs(), both.getRhs())) continue;
    replace_keeping_name(both, both.getLhs());
    both.erase();
  }
}

// What has a name and is the same in all trips of an unrolled loop stands before it.
void hoist_named(simt::KernelOp function) {
  for (scf::ForOp loop : collect_backwards<scf::ForOp>(function)) {
    auto unroll = loop->getAttrOfType<IntegerAttr>(simt::unroll_attribute);
    if (!unroll || unroll.getInt() != 0) continue;
    DenseSet<Operation*> same, needed;
    for (Operation& op : loop.getBody()->without_terminator()) {
      auto is_same = [&](Value value) {
        return loop.isDefinedOutsideOfLoop(value) || same.contains(value.getDefiningOp());
      };
      if (op.getNumRegions() == 0 && isMemoryEffectFree(&op) && llvm::all_of(op.getOperands(), is_same))
        same.insert(&op);
    }
    Operation* next = loop;
    for (Operation& op : llvm::make_early_inc_range(llvm::reverse(*loop.getBody()))) {
      if (!same.contains(&op) || !(isa<NameLoc>(op.getLoc()) || needed.contains(&op))) continue;
      for (const Value operand : op.getOperands()) needed.insert(operand.getDefiningOp());
      op.moveBefore(std::exchange(next, &op));
    }
  }
}

// One that only another comment or the end of its block follows has lost its statements.
void drop_idle_comments(simt::KernelOp function) {
  for (simt::CommentOp comment : collect<simt::CommentOp>(function)) {
    Operation* next = comment->getNextNode();
    while (isa_and_present<arith::ConstantOp>(next)) next = next->getNextNode();
    const bool is_last = !next || (isa<scf::YieldOp>(next) && next->getNumOperands() == 0);
    if (is_last || (isa<simt::CommentOp>(next) && next->getLoc() == comment.getLoc())) comment.erase();
  }
}

}  // namespace

void tidy(simt::KernelOp function) {
  drop_promises(function);
  merge_first_sets(function);
  function.walk([](Operation* op) { op->removeAttr(range_attribute); });
  shorten_arithmetic(function);
  drop_unused(function);
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  drop_repeated_conditions(function);
  hoist_named(function);
  drop_idle_comments(function);
}

}  // namespace kiln::compiler
