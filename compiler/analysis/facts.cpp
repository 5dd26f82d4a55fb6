#include "compiler/analysis/facts.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <algorithm>
#include <bit>

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

__extension__ using Wide = __int128;

constexpr int64_t largest_multiple = int64_t{1} << 30;
constexpr int deepest = 24;  // keeps the cost of a question constant in the size of the program

Facts anything(Type type) {
  const unsigned width = type.getIntOrFloatBitWidth();
  return width == 1 ? Facts{0, 1} : Facts{llvm::minIntN(width), llvm::maxIntN(width)};
}

Facts exactly(int64_t value) {
  return {value, value, int64_t{1} << std::countr_zero(static_cast<uint64_t>(value | largest_multiple))};
}

Facts either(const Facts& a, const Facts& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::min(a.multiple, b.multiple)};
}

// The facts of a result that lies between the least and the greatest of `ends`, unless it wraps.
Facts between(Operation* op, std::initializer_list<Wide> ends, int64_t multiple) {
  const Facts all = anything(op->getResult(0).getType());
  const auto [low, high] = std::minmax(ends);
  auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  multiple = std::clamp<int64_t>(multiple, 1, largest_multiple);
  if ((low < all.low || high > all.high) && !(flags && flags.hasNoSignedWrap())) return {all.low, all.high, multiple};
  return {static_cast<int64_t>(std::clamp<Wide>(low, all.low, all.high)),
          static_cast<int64_t>(std::clamp<Wide>(high, all.low, all.high)), multiple};
}

Facts of_comparison(arith::CmpIPredicate predicate, const Facts& a, const Facts& b) {
  using enum arith::CmpIPredicate;
  auto verdict = [](bool always, bool never) { return Facts{always ? 1 : 0, never ? 0 : 1}; };
  if (predicate >= ult && (a.low < 0 || b.low < 0)) return {0, 1};
  const bool same = a.is_constant() && b.is_constant() && a.low == b.low, apart = a.high < b.low || b.high < a.low;
  switch (predicate) {
    case eq: return verdict(same, apart);
    case ne: return verdict(apart, same);
    case slt:
    case ult: return verdict(a.high < b.low, a.low >= b.high);
    case sle:
    case ule: return verdict(a.high <= b.low, a.low > b.high);
    case sgt:
    case ugt: return verdict(a.low > b.high, a.high <= b.low);
    case sge:
    case uge: return verdict(a.low >= b.high, a.high < b.low);
  }
  return {0, 1};
}

Facts of_quotient(Operation* op, const Facts& a, const Facts& b) {
  // A divisor that may be 0 is taken not to be: that would be the author's mistake.
  if (b.low < 0 || b.high == 0 || (isa<arith::DivUIOp>(op) && a.low < 0)) return anything(op->getResult(0).getType());
  auto divide = [&](Wide x, Wide y) {
    if (isa<arith::CeilDivSIOp>(op)) return x / y + (x % y > 0 ? 1 : 0);
    return x / y - (isa<arith::FloorDivSIOp>(op) && x % y < 0 ? 1 : 0);
  };
  const int64_t least = std::max<int64_t>(b.low, 1);
  const bool by_power = b.is_constant() && llvm::isPowerOf2_64(b.low);
  return between(op, {divide(a.low, least), divide(a.low, b.high), divide(a.high, least), divide(a.high, b.high)},
                 by_power ? a.multiple / b.low : 1);
}

Facts of_binary(Operation* op, const Facts& a, const Facts& b) {
  const Facts all = anything(op->getResult(0).getType());
  const int64_t common = std::min(a.multiple, b.multiple);
  const bool natural = a.low >= 0 && b.low >= 0, small_shift = b.is_constant() && b.within(0, 31);
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    return compare.getLhs().getType().isInteger(1) ? all : of_comparison(compare.getPredicate(), a, b);
  }
  if (isa<arith::AddIOp>(op)) return between(op, {Wide{a.low} + b.low, Wide{a.high} + b.high}, common);
  if (isa<arith::SubIOp>(op)) return between(op, {Wide{a.low} - b.high, Wide{a.high} - b.low}, common);
  if (isa<arith::MulIOp>(op)) {
    return between(op, {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high},
                   a.multiple * b.multiple);
  }
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(op)) return of_quotient(op, a, b);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op) && natural && b.high > 0) {
    return b.is_constant() && a.multiple % b.low == 0 ? exactly(0) : Facts{0, std::min(a.high, b.high - 1), common};
  }
  if (isa<arith::MinSIOp>(op)) return {std::min(a.low, b.low), std::min(a.high, b.high), common};
  if (isa<arith::MaxSIOp>(op)) return {std::max(a.low, b.low), std::max(a.high, b.high), common};
  if (isa<arith::AndIOp>(op) && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min({a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high, a.bits() & b.bits()}),
            std::max(a.multiple, b.multiple)};
  }
  if (isa<arith::AndIOp>(op)) return {all.low, all.high, std::max(a.multiple, b.multiple)};
  if (isa<arith::OrIOp, arith::XOrIOp>(op) && natural) return {0, a.bits() | b.bits(), common};
  if (isa<arith::ShLIOp>(op) && small_shift) {
    return between(op, {Wide{a.low} * (Wide{1} << b.low), Wide{a.high} * (Wide{1} << b.low)}, a.multiple << b.low);
  }
  if ((isa<arith::ShRSIOp>(op) || (isa<arith::ShRUIOp>(op) && natural)) && small_shift) {
    return between(op, {a.low >> b.low, a.high >> b.low}, a.multiple >> b.low);
  }
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op) && natural) return {0, a.high};
  return all;
}

class Prover {
 public:
  explicit Prover(Assumptions& known) : known_(known) {}

  Facts of(Value value, int depth) {
    if (auto found = known_.find(value); found != known_.end()) return found->second;
    if (depth > deepest) return anything(value.getType());
    Facts facts = isa<BlockArgument>(value) ? of_argument(cast<BlockArgument>(value), depth + 1)
                                            : of_result(cast<OpResult>(value), depth + 1);
    if (auto range = value.getDefiningOp() ? value.getDefiningOp()->getAttrOfType<DenseI64ArrayAttr>(range_attribute)
                                           : nullptr) {
      facts.low = std::max(facts.low, range[0]);
      facts.high = std::min(facts.high, range[1]);
    }
    facts.high = std::max(facts.low, facts.high & -facts.multiple);
    if (facts.is_constant()) facts = exactly(facts.low);
    return known_[value] = facts;
  }

 private:
  Facts of_argument(BlockArgument argument, int depth) {
    Operation* owner = argument.getOwner()->getParentOp();
    if (auto parallel = dyn_cast_if_present<tile::ParallelOp>(owner))
      return {0, parallel.getShape()[argument.getArgNumber()] - 1};
    auto loop = dyn_cast_if_present<scf::ForOp>(owner);
    if (!loop || loop.getUnsignedCmp()) return anything(argument.getType());
    if (argument != loop.getInductionVar()) return anything(argument.getType());
    const Facts begin = of(loop.getLowerBound(), depth), end = of(loop.getUpperBound(), depth);
    return {begin.low, end.high > begin.low ? end.high - 1 : begin.low,
            std::min(begin.multiple, of(loop.getStep(), depth).multiple)};
  }

  Facts of_result(OpResult result, int depth) {
    Operation* op = result.getOwner();
    const Facts all = anything(result.getType());
    auto operand = [&](unsigned index) { return of(op->getOperand(index), depth); };
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      const APInt value = cast<IntegerAttr>(constant.getValue()).getValue();
      return exactly(value.getBitWidth() == 1 ? static_cast<int64_t>(value.getZExtValue()) : value.getSExtValue());
    }
    if (isa<tile::DimOp>(op)) return {0, all.high};
    if (isa<tile::SmCountOp>(op)) return {1, all.high};
    if (isa<tile::SplitOp, tile::PartOp>(op)) return {result.getResultNumber() == 1 ? 1 : 0, all.high >> 1};
    if (isa<tile::GridOp>(op)) return {0, std::max<int64_t>(operand(result.getResultNumber()).high, 1) - 1};
    if (auto promise = dyn_cast<tile::MultipleOp>(op)) {
      Facts facts = operand(0);
      facts.multiple = std::max(facts.multiple, exactly(static_cast<int64_t>(promise.getFactor())).multiple);
      return facts;
    }
    if (isa<arith::SelectOp>(op)) return either(operand(1), operand(2));
    if (isa<arith::ExtSIOp>(op) && !op->getOperand(0).getType().isInteger(1)) return operand(0);
    if (isa<arith::ExtUIOp>(op)) {
      const Facts from = operand(0);
      const auto largest = static_cast<int64_t>(llvm::maxUIntN(op->getOperand(0).getType().getIntOrFloatBitWidth()));
      return from.low >= 0 ? from : Facts{0, largest, from.multiple};
    }
    if (isa<arith::TruncIOp>(op)) {
      const Facts from = operand(0);
      return between(op, {from.low, from.high}, from.multiple);
    }
    const bool is_binary = op->getNumOperands() == 2 && isa<arith::ArithDialect>(op->getDialect()) &&
                           op->getOperand(0).getType().isInteger();
    if (!is_binary) return all;
    const Facts left = operand(0);
    return of_binary(op, left, operand(1));
  }

  Assumptions& known_;
};

}  // namespace

int64_t Facts::bits() const {
  if (is_constant()) return low;
  const auto below = static_cast<int64_t>(llvm::maxUIntN(std::bit_width(static_cast<uint64_t>(high))));
  return (low < 0 ? -1 : below) & -multiple;
}

Facts facts_of(Value value, Assumptions known) { return Prover(known).of(value, 0); }

void set_range(Value result, int64_t low, int64_t high) {
  result.getDefiningOp()->setAttr(range_attribute, DenseI64ArrayAttr::get(result.getContext(), {low, high}));
}

}  // namespace kiln::compiler
