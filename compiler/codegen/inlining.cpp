#include "compiler/codegen/inlining.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace kiln::compiler {

using namespace mlir;

namespace {

using Variables = DenseSet<Value>;

bool is_variable(Value value) { return isa<simt::VariableType>(value.getType()); }

// The variable that an op reads, if it does nothing else.
Value variable_read_by(Operation* op) {
  auto call = dyn_cast<simt::CallOp>(op);
  const bool reads = isa<simt::GetOp>(op) || (call && call.getReadOnly() && op->getNumOperands() == 1);
  return reads && is_variable(op->getOperand(0)) ? op->getOperand(0) : Value();
}

bool is_plain_read(Operation* op) { return variable_read_by(op) && op->getNumOperands() == 1; }

// One step of integer arithmetic on things that have names, which reads better repeated than under a made-up one.
bool is_brief(Operation* op, bool look_through = true) {
  using namespace arith;
  if (isa<SelectOp>(op) && look_through && !isa<NameLoc>(op->getLoc())) {
    auto is_constant = [](Value side) { return side.getDefiningOp<ConstantOp>() != nullptr; };
    Operation* test = op->getOperand(0).getDefiningOp();
    return test && is_brief(test) && llvm::all_of(op->getOperands().drop_front(), is_constant);
  }
  if (!isa<AddIOp, SubIOp, MulIOp, AndIOp, ShRSIOp, CmpIOp, ExtSIOp>(op) || isa<NameLoc>(op->getLoc())) return false;
  if (auto flags = dyn_cast<ArithIntegerOverflowFlagsInterface>(op); flags && !flags.hasNoSignedWrap()) return false;
  return !look_through || llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation* source = operand.getDefiningOp();
    return !source || isa<ConstantOp>(source) || isa<NameLoc>(source->getLoc()) || is_plain_read(source) ||
           (!operand.hasOneUse() && !is_brief(source, /*look_through=*/false)) ||
           (isa<ExtSIOp>(op) && is_brief(source));
  });
}

// These print an operand twice, or again in each trip, or between the assignments that it must come before.
bool repeats(Operation* user) {
  auto call = dyn_cast<simt::CallOp>(user);
  return isa<scf::ForOp, scf::WhileOp, scf::ConditionOp, arith::CmpFOp>(user) ||
         (call && call.getPattern() && !call.getPure()) || (isa<scf::YieldOp>(user) && user->getNumOperands() > 1);
}

// Whether the expression of the user might skip this operand.
bool may_skip(OpOperand& use) {
  Operation* user = use.getOwner();
  const bool chooses =
      isa<arith::SelectOp>(user) || (isa<arith::AndIOp, arith::OrIOp>(user) && use.get().getType().isInteger(1));
  return chooses ? use.getOperandNumber() > 0 : isa<simt::CallOp>(user) && cast<simt::CallOp>(user).getPattern();
}

class Inliner {
 public:
  // Gives the variables that the block may write.
  Variables visit(Block& block) {
    Later later;
    for (Operation& op : llvm::reverse(block)) {
      Variables written = writes_of(&op);
      decide(&op, later, written);
      for (const Value variable : written) later.writes[variable] = &op;
      const bool is_quiet = op.getNumRegions() == 0 && (isMemoryEffectFree(&op) || variable_read_by(&op));
      if (is_quiet || isa<simt::VariableOp, simt::CommentOp>(op)) continue;
      later.access = &op;
      if (auto call = dyn_cast<simt::CallOp>(op); !call || !call.getReadOnly()) later.effect = &op;
    }
    Variables all;
    all.insert_range(llvm::make_first_range(later.writes));
    return all;
  }

  DenseSet<Operation*> inlined;

 private:
  // What follows in the block: the next op that writes each variable, that has any effect, and that also counts loads.
  struct Later {
    DenseMap<Value, Operation*> writes;
    Operation *effect = nullptr, *access = nullptr;
  };
  // The statements in which an op's expression is evaluated.
  struct Homes {
    SmallVector<Operation*, 1> statements;
    bool is_certain = true;  // once, whenever its one statement runs
  };

  Variables writes_of(Operation* op) {
    Variables written;
    for (Region& region : op->getRegions()) {
      for (Block& inner : region) written.insert_range(visit(inner));
    }
    if (auto set = dyn_cast<simt::SetOp>(op)) written.insert(set.getVariable());
    if (!isa<simt::CallOp>(op) || variable_read_by(op)) return written;
    for (const Value operand : op->getOperands()) {
      if (is_variable(operand)) written.insert(operand);
      if (auto routine = operand.getDefiningOp<simt::RoutineOp>()) {
        routine.walk([&](Operation* inner) {
          if (inner != routine && inner->getNumRegions() == 0) written.insert_range(writes_of(inner));
        });
      }
    }
    return written;
  }

  Homes homes_of(Operation* op) const {
    Homes homes;
    for (OpOperand& use : op->getUses()) {
      const auto through = homes_.find(use.getOwner());
      const Homes own = {{use.getOwner()}};
      const Homes& more = through != homes_.end() ? through->second : own;
      llvm::append_range(homes.statements, more.statements);
      homes.is_certain &= more.is_certain && !may_skip(use);
    }
    homes.is_certain &= homes.statements.size() == 1 && homes.statements[0]->getBlock() == op->getBlock();
    return homes;
  }

  static bool is_unchanged(Operation* read, Operation* home, Operation* write) {
    Operation* around = read->getBlock()->findAncestorOpInBlock(*home);
    if (home->getParentOfType<simt::RoutineOp>() != read->getParentOfType<simt::RoutineOp>()) return false;
    return !write || around->isBeforeInBlock(write) || (around == write && around == home);
  }

  void decide(Operation* op, const Later& later, const Variables& written) {
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 || op->use_empty() || isa<simt::VariableOp>(op)) return;
    if (isa<NameLoc>(op->getLoc()) || isa<arith::ConstantOp>(op) || llvm::any_of(op->getUsers(), repeats)) return;
    const bool is_local = op->hasOneUse() && op->user_begin()->getBlock() == op->getBlock();
    if (!is_local && !is_plain_read(op) && !is_brief(op)) return;
    Homes homes = homes_of(op);
    Operation* first = homes.statements[0];
    bool moves = true;
    if (const Value variable = variable_read_by(op)) {
      moves = llvm::all_of(homes.statements,
                           [&](Operation* home) { return is_unchanged(op, home, later.writes.lookup(variable)); });
    } else if (auto call = dyn_cast<simt::CallOp>(op); call && call.getReadOnly()) {
      moves = homes.statements.size() == 1 && first->getBlock() == op->getBlock() &&
              !(later.effect && later.effect->isBeforeInBlock(first));
    } else if (!isMemoryEffectFree(op)) {
      moves = homes.is_certain && written.empty() && later.access == first;
    }
    if (!moves) return;
    inlined.insert(op);
    homes_[op] = std::move(homes);
  }

  DenseMap<Operation*, Homes> homes_;
};

}  // namespace

DenseSet<Operation*> find_inlined(simt::KernelOp kernel) {
  Inliner inliner;
  inliner.visit(*kernel.getBody());
  return std::move(inliner.inlined);
}

}  // namespace kiln::compiler
