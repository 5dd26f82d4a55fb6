#include "compiler/analysis/index_ranges.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "compiler/frontend/signature.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int64_t longest_axis = 1 << 30;

unsigned width_of(Type type) { return type.getIntOrFloatBitWidth(); }

// A shift wraps. One that only goes into signed arithmetic or indices stands for a product, which must not.
bool is_scaling(Operation* op) {
  return isa<arith::ShLIOp>(op) && getConstantIntValue(op->getOperand(1)) &&
         llvm::all_of(op->getUses(), [](OpOperand& use) {
           Operation* user = use.getOwner();
           if (auto compare = dyn_cast<arith::CmpIOp>(user))
             return compare.getPredicate() >= arith::CmpIPredicate::slt &&
                    compare.getPredicate() <= arith::CmpIPredicate::sge;
           return is_signed_arithmetic(user) || (isa<tile::StoreOp>(user) && use.getOperandNumber() > 0) ||
                  isa<tile::LoadOp, tile::CopyInOp, tile::CopyOutOp, tile::ViewOp, scf::ForOp>(user);
         });
}

bool is_declared_extent(Value dim) {
  return llvm::any_of(dim.getUsers(), [](Operation* user) {
    auto tensor = dyn_cast<tile::TensorOp>(user);
    return tensor && tensor.getKind() != tile::TensorKind::table;
  });
}

}  // namespace

bool is_signed_arithmetic(Operation* op) {
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap();
  return isa<arith::DivSIOp, arith::RemSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp, math::AbsIOp>(op) &&
         width_of(op->getResult(0).getType()) >= 32;
}

IndexRanges::IndexRanges(tile::KernelOp kernel, bool wide) : wide_(wide) {
  for (Operation& op : *kernel.getBody()) visit(&op);
}

void IndexRanges::visit(Operation* op) {
  enter(op);
  for (Region& region : op->getRegions()) {
    for (Operation& inner : region.getOps()) visit(&inner);
  }
  for (const OpResult result : op->getResults()) {
    if (isa<tile::TensorType>(result.getType())) note_extents(op);
    if (!result.getType().isInteger()) continue;
    if (const Known range = of_result(result)) ranges_[result] = *range;
  }
  if (may_overflow(op)) require(*of(op->getResult(0)));
  if (!isa<tile::CopyInOp, tile::CopyOutOp>(op)) return;
  for (const Value index : op->getOperands()) {
    if (const Known start = of(index); start && index.getType().isInteger(32))
      require({terms_.constant(0), terms_.plus(start->high, window_room)});
  }
}

void IndexRanges::enter(Operation* op) {
  if (auto loop = dyn_cast<tile::ParallelOp>(op)) {
    for (auto [index, extent] : llvm::zip(loop.getBody()->getArguments(), loop.getShape()))
      ranges_[index] = {terms_.constant(0), terms_.constant(extent - 1)};
  }
  auto loop = dyn_cast<scf::ForOp>(op);
  const Known end = loop ? of(loop.getUpperBound()) : std::nullopt;
  if (!end) return;
  if (const Known begin = of(loop.getLowerBound()))
    ranges_[loop.getInductionVar()] = {begin->low, terms_.apply(Op::max, terms_.plus(end->high, -1), begin->low)};
  if (const Known step = of(loop.getStep()); step && loop.getStep().getType().isInteger(32))
    require({terms_.constant(0), terms_.plus(terms_.apply(Op::add, end->high, step->high), -1)});
}

void IndexRanges::note_extents(Operation* op) {
  SmallVector<Known, 4> extents;
  if (auto view = dyn_cast<tile::ViewOp>(op)) {
    int bound = 0;
    for (auto [kind, parent] : llvm::zip(view.getKinds(), extents_.lookup(view.getSource()))) {
      bound += kind;
      if (kind == 0) extents.push_back(parent);
      if (kind != 2) continue;
      // A span that starts before its parent may be longer than it.
      const Known length = of(view.getBounds()[bound - 1]);
      const int none = terms_.constant(0);
      extents.push_back(length ? Known({none, terms_.apply(Op::max, length->high, none)}) : std::nullopt);
    }
  } else {
    auto declared = dyn_cast<tile::TensorOp>(op);
    for (const Value extent : declared ? declared.getExtents() : cast<tile::TensorAtOp>(op).getExtents())
      extents.push_back(of(extent));
  }
  extents_[op->getResult(0)] = extents;
}

IndexRanges::Known IndexRanges::of(Value value) const {
  const auto found = ranges_.find(value);
  return found == ranges_.end() ? std::nullopt : Known(found->second);
}

IndexRanges::Known IndexRanges::of_result(OpResult result) {
  Operation* op = result.getOwner();
  const unsigned width = width_of(result.getType());
  if (width == 1) return Range{terms_.constant(0), terms_.constant(1)};
  if (const std::optional<int64_t> constant = getConstantIntValue(result)) return number(*constant);
  if (isa<tile::DimOp, tile::ScalarOp, tile::SmCountOp>(op)) {
    const int64_t least = isa<tile::ScalarOp>(op) ? llvm::minIntN(width) : isa<tile::DimOp>(op) ? 0 : 1;
    const int64_t most =
        isa<tile::DimOp>(op) && !wide_ && is_declared_extent(result) ? longest_axis : llvm::maxIntN(width);
    return exactly(terms_.input(*host_expression(result), {static_cast<double>(least), static_cast<double>(most)}));
  }
  if (auto extent = dyn_cast<tile::ExtentOp>(op)) return extents_.lookup(extent.getSource())[extent.getAxis()];
  if (isa<tile::GridOp>(op)) {
    const Known extent = of(op->getOperand(result.getResultNumber()));
    const int first = terms_.constant(0);
    return extent ? Known({first, terms_.apply(Op::max, terms_.plus(extent->high, -1), first)}) : std::nullopt;
  }

  SmallVector<Value, 2> sources(op->getOperands());
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    sources = {branch.thenYield().getOperand(result.getResultNumber()),
               branch.elseYield().getOperand(result.getResultNumber())};
  } else if (isa<arith::SelectOp>(op)) {
    sources.erase(sources.begin());
  } else if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) && !isa<tile::MultipleOp>(op)) {
    return std::nullopt;
  }
  const Known a = of(sources.front()), b = of(sources.back());
  return a && b ? of_arithmetic(op, *a, *b) : std::nullopt;
}

IndexRanges::Known IndexRanges::of_arithmetic(Operation* op, Range a, Range b) {
  using namespace arith;
  const Type type = op->getResult(0).getType();
  const int zero = terms_.constant(0);
  auto negated = [&](int term) { return terms_.apply(Op::sub, zero, term); };
  auto result = [&](Range exact) { return is_signed_arithmetic(op) ? exact : wrapped(exact, type); };
  const bool natural = is_natural(a) && is_natural(b);

  if (isa<scf::IfOp, SelectOp>(op)) return either(a, b);
  if (isa<tile::MultipleOp, ExtSIOp>(op)) return a;
  if (isa<TruncIOp>(op)) return wrapped(a, type);
  if (isa<ExtUIOp>(op)) {
    const int negative = terms_.apply(Op::less, a.low, zero);
    const auto most = static_cast<int64_t>(llvm::maxUIntN(width_of(op->getOperand(0).getType())));
    return Range{terms_.apply(Op::max, terms_.select(negative, zero, a.low), zero),
                 terms_.select(negative, terms_.constant(most), a.high)};
  }
  if (isa<AddIOp>(op)) return result({terms_.apply(Op::add, a.low, b.low), terms_.apply(Op::add, a.high, b.high)});
  if (isa<SubIOp>(op)) return result({terms_.apply(Op::sub, a.low, b.high), terms_.apply(Op::sub, a.high, b.low)});
  if (isa<MulIOp>(op)) return result(corners(Op::mul, a, b));
  if (const auto count = isa<ShLIOp>(op) ? getConstantIntValue(op->getOperand(1)) : std::nullopt) {
    const Range product = corners(Op::mul, a, number(int64_t{1} << std::clamp<int64_t>(*count, 0, 62)));
    return is_exact(op) ? product : wrapped(product, type);
  }
  if (isa<ShRSIOp>(op) || (isa<ShRUIOp>(op) && natural)) return corners(Op::shr, a, clamped(b, 0, 63));
  if (isa<MinSIOp, MaxSIOp>(op) || (isa<MinUIOp, MaxUIOp>(op) && natural)) {
    const Op extreme = isa<MinSIOp, MinUIOp>(op) ? Op::min : Op::max;
    return Range{terms_.apply(extreme, a.low, b.low), terms_.apply(extreme, a.high, b.high)};
  }
  if (isa<math::AbsIOp>(op)) return result({zero, magnitude(a)});
  if (isa<DivSIOp, FloorDivSIOp, CeilDivSIOp>(op) || (isa<DivUIOp>(op) && natural)) {
    const Op division = isa<FloorDivSIOp>(op) ? Op::floor_div : isa<CeilDivSIOp>(op) ? Op::ceil_div : Op::div;
    const int one = terms_.constant(1);
    const Range forwards =
        corners(division, a, {terms_.apply(Op::max, b.low, one), terms_.apply(Op::max, b.high, one)});
    const int backwards = terms_.apply(Op::less, b.low, zero), most = magnitude(a);
    return result(
        {terms_.select(backwards, negated(most), forwards.low), terms_.select(backwards, most, forwards.high)});
  }
  if (isa<RemSIOp>(op) || (isa<RemUIOp>(op) && natural)) {
    const int most = terms_.apply(Op::max, terms_.plus(magnitude(b), -1), zero);
    return Range{terms_.apply(Op::max, terms_.apply(Op::min, a.low, zero), negated(most)),
                 terms_.apply(Op::min, terms_.apply(Op::max, a.high, zero), most)};
  }
  if (isa<AndIOp>(op) && (is_natural(a) || is_natural(b)))
    return Range{zero, natural ? terms_.apply(Op::min, a.high, b.high) : (is_natural(a) ? a : b).high};
  if (isa<OrIOp, XOrIOp>(op) && natural) return wrapped({zero, terms_.apply(Op::add, a.high, b.high)}, type);
  if (isa<AndIOp, OrIOp, XOrIOp>(op)) {
    const int most = terms_.apply(Op::mul, magnitude(either(a, b)), terms_.constant(2));
    return wrapped({negated(most), most}, type);
  }
  return std::nullopt;
}

IndexRanges::Range IndexRanges::either(Range a, Range b) {
  return {terms_.apply(Op::min, a.low, b.low), terms_.apply(Op::max, a.high, b.high)};
}

IndexRanges::Range IndexRanges::corners(Op op, Range a, Range b) {
  if (is_natural(a) && is_natural(b)) {
    if (op != Op::mul) std::swap(b.low, b.high);
    return {terms_.apply(op, a.low, b.low), terms_.apply(op, a.high, b.high)};
  }
  auto along_a = [&](int y) {
    return either(exactly(terms_.apply(op, a.low, y)), exactly(terms_.apply(op, a.high, y)));
  };
  const Range first = along_a(b.low);
  return either(first, along_a(b.high));
}

IndexRanges::Range IndexRanges::clamped(Range a, int64_t least, int64_t most) {
  for (int* end : {&a.low, &a.high})
    *end = terms_.apply(Op::min, terms_.apply(Op::max, *end, terms_.constant(least)), terms_.constant(most));
  return a;
}

// Any number of the type, in a call where the exact ones do not fit it.
IndexRanges::Range IndexRanges::wrapped(Range exact, Type type) {
  if (width_of(type) == 64) return exact;
  const int least = terms_.constant(llvm::minIntN(width_of(type))),
            most = terms_.constant(llvm::maxIntN(width_of(type)));
  const int wraps =
      terms_.apply(Op::max, terms_.apply(Op::less, exact.low, least), terms_.apply(Op::less, most, exact.high));
  return clamped({terms_.select(wraps, least, exact.low), terms_.select(wraps, most, exact.high)},
                 llvm::minIntN(width_of(type)), llvm::maxIntN(width_of(type)));
}

int IndexRanges::magnitude(Range a) {
  return terms_.apply(Op::max, a.high, terms_.apply(Op::sub, terms_.constant(0), a.low));
}

bool IndexRanges::is_exact(Operation* op) const {
  if (!is_scaling(op)) return is_signed_arithmetic(op);
  // A shift of a small index that reaches the sign is a trick with bits.
  const Known shifted = of(op->getOperand(0));
  return shifted && terms_.span(shifted->high).low != terms_.span(shifted->high).high;
}

bool IndexRanges::fits(Range a, Type type, double room) const {
  const double limit = type.isInteger(32) ? 0x1p31 : 0x1p62;
  return terms_.span(a.low).low >= -limit && terms_.span(a.high).high + room < limit;
}

void IndexRanges::require(Range a) {
  if (terms_.span(a.low).low < INT32_MIN) {
    const auto [base, offset] = terms_.offset_of(a.low);
    int64_t& least = lows_.try_emplace(base, offset).first->second;
    least = std::min(least, offset);
  }
  if (terms_.span(a.high).high > INT32_MAX) {
    const auto [base, offset] = terms_.offset_of(a.high);
    int64_t& most = highs_.try_emplace(base, offset).first->second;
    most = std::max(most, offset);
  }
}

std::vector<runtime::Expr> IndexRanges::narrow_test() {
  if (lows_.empty() && highs_.empty()) return {};
  Range all = number(0);
  for (const auto [base, offset] : lows_) all.low = terms_.apply(Op::min, all.low, terms_.plus(base, offset));
  for (const auto [base, offset] : highs_) all.high = terms_.apply(Op::max, all.high, terms_.plus(base, offset));
  const int above = terms_.apply(Op::less, terms_.constant(int64_t{INT32_MIN} - 1), all.low);
  return terms_.steps_to(
      terms_.apply(Op::min, above, terms_.apply(Op::less, all.high, terms_.constant(int64_t{INT32_MAX} + 1))));
}

bool IndexRanges::may_overflow(Operation* op) const {
  const Known range = op->getNumResults() == 1 ? of(op->getResult(0)) : std::nullopt;
  return range && op->getResult(0).getType().isInteger(32) && is_exact(op) && !fits(*range, op->getResult(0).getType());
}

bool IndexRanges::has_room(Value start) const {
  const Known range = of(start);
  return range && ((!wide_ && start.getType().isInteger(32)) || fits(*range, start.getType(), window_room));
}

bool IndexRanges::has_room(Value end, Value step) const {
  const Known last = of(end), more = of(step);
  return last && more &&
         ((!wide_ && end.getType().isInteger(32)) || fits(*last, end.getType(), terms_.span(more->high).high));
}

}  // namespace kiln::compiler
