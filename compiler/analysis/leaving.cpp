#include "compiler/analysis/leaving.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Follows one trip that starts with `flag` false.
class IdleTrip {
 public:
  explicit IdleTrip(Value flag) : flag_(flag) {}

  bool changes_nothing(scf::ForOp loop) {
    return is_idle(*loop.getBody()) &&
           llvm::all_of(llvm::zip(loop.getYieldedValues(), loop.getRegionIterArgs()),
                        [&](auto pair) { return value_of(std::get<0>(pair)) == std::get<1>(pair); });
  }

 private:
  // The flag stands for all that is false.
  Value value_of(Value value) const {
    return value.getType().isInteger(1) && matchPattern(value, m_Zero()) ? flag_ : known_.lookup_or(value, value);
  }
  bool is_false(Value value) const { return value_of(value) == flag_; }

  // What follows the loop cannot count on a barrier in it, as it may make no trips.
  bool is_idle(Block& block) {
    for (Operation& op : block.without_terminator()) {
      if (auto branch = dyn_cast<scf::IfOp>(op); branch && is_false(branch.getCondition())) {
        if (!branch.elseBlock()) continue;
        if (!is_idle(*branch.elseBlock())) return false;
        for (auto [result, given] : llvm::zip(branch.getResults(), branch.elseYield().getOperands()))
          known_.try_emplace(result, value_of(given));
      } else if (auto select = dyn_cast<arith::SelectOp>(op); select && is_false(select.getCondition())) {
        known_.try_emplace(select, value_of(select.getFalseValue()));
      } else if (isa<arith::AndIOp>(op) && (is_false(op.getOperand(0)) || is_false(op.getOperand(1)))) {
        known_.try_emplace(op.getResult(0), flag_);
      } else if (!isMemoryEffectFree(&op) && !isa<tile::BarrierOp>(op)) {
        return false;
      }
    }
    return true;
  }

  Value flag_;
  DenseMap<Value, Value> known_;
};

}  // namespace

Value going_flag(scf::ForOp loop) {
  for (const Value carried : loop.getRegionIterArgs()) {
    if (carried.getType().isInteger(1) && IdleTrip(carried).changes_nothing(loop)) return carried;
  }
  return {};
}

}  // namespace kiln::compiler
