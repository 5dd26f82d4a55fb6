#include "compiler/support/builder.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"
#include "dialects/simt/ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

std::pair<Int, Int> meet(Int a, Operand b) {
  Builder& builder = *a.builder;
  const bool needs_wide = !b.value && !llvm::isInt<32>(b.number);
  const Int other =
      b.value ? builder(b.value) : builder.number(b.number, needs_wide ? builder.getI64Type() : a.value.getType());
  if (a.value.getType() == other.value.getType()) return {a, other};
  return {a.wide(), other.wide()};
}

// Replaces a value that can only be one number by that number.
Int settle(Int result) {
  if (result.constant()) return result;
  const Facts facts = facts_of(result);
  return facts.is_constant() ? result.builder->number(facts.low, result.value.getType()) : result;
}

template <typename Op, typename... Flags>
Int apply(Int a, Operand b, Flags... flags) {
  const auto [left, right] = meet(a, b);
  return (*a.builder)(a.builder->fold<Op>(left.value, right.value, flags...));
}

Int compare(arith::CmpIPredicate predicate, Int a, Operand b) {
  const auto [left, right] = meet(a, b);
  return settle((*a.builder)(a.builder->fold<arith::CmpIOp>(predicate, left, right)));
}

// Whether a shift or a mask divides exactly as `/` and `%` do.
bool divides_by_bits(Int a, Operand b) {
  if (b.value || !llvm::isPowerOf2_64(b.number)) return false;
  const Facts facts = facts_of(a);
  return facts.low >= 0 || facts.multiple >= b.number;
}

// Dividing by a run-time value takes fewer instructions without signs.
bool divides_unsigned(Int a, Operand b) {
  return b.value && !getConstantIntValue(b.value) && facts_of(a).low >= 0 && facts_of(b.value).low >= 0;
}

constexpr auto no_wrap = arith::IntegerOverflowFlags::nsw;

}  // namespace

std::optional<int64_t> Int::constant() const {
  const std::optional<int64_t> number = getConstantIntValue(value);
  return number && value.getType().isInteger(1) ? std::optional(*number & 1) : number;
}

Int Int::wide() const {
  return value.getType().isInteger(64) ? *this
                                       : (*builder)(builder->fold<arith::ExtSIOp>(builder->getI64Type(), value));
}

Int Int::narrow() const {
  return value.getType().isInteger(32) ? *this
                                       : (*builder)(builder->fold<arith::TruncIOp>(builder->getI32Type(), value));
}

Int operator+(Int a, Operand b) { return apply<arith::AddIOp>(a, b, no_wrap); }
Int operator-(Int a, Operand b) { return apply<arith::SubIOp>(a, b, no_wrap); }
Int operator*(Int a, Operand b) { return apply<arith::MulIOp>(a, b, no_wrap); }
Int operator|(Int a, Operand b) { return apply<arith::OrIOp>(a, b); }
Int operator^(Int a, Operand b) { return apply<arith::XOrIOp>(a, b); }
Int operator<<(Int a, Operand b) { return apply<arith::ShLIOp>(a, b); }
Int operator>>(Int a, Operand b) { return settle(apply<arith::ShRSIOp>(a, b)); }

Int operator&(Int a, Operand b) {
  if (!b.value && (facts_of(a).bits() & ~b.number) == 0) return a;
  return settle(apply<arith::AndIOp>(a, b));
}

Int operator/(Int a, Operand b) {
  if (divides_unsigned(a, b)) return apply<arith::DivUIOp>(a, b);
  return divides_by_bits(a, b) ? a >> static_cast<int>(llvm::Log2_64(b.number)) : settle(apply<arith::DivSIOp>(a, b));
}

Int operator%(Int a, Operand b) {
  if (divides_unsigned(a, b)) return apply<arith::RemUIOp>(a, b);
  if (!b.value && facts_of(a).within(0, b.number)) return a;
  return divides_by_bits(a, b) ? a & (b.number - 1) : settle(apply<arith::RemSIOp>(a, b));
}

Int operator<(Int a, Operand b) { return compare(arith::CmpIPredicate::slt, a, b); }
Int operator<=(Int a, Operand b) { return compare(arith::CmpIPredicate::sle, a, b); }
Int operator>(Int a, Operand b) { return compare(arith::CmpIPredicate::sgt, a, b); }
Int operator>=(Int a, Operand b) { return compare(arith::CmpIPredicate::sge, a, b); }
Int equal(Int a, Operand b) { return compare(arith::CmpIPredicate::eq, a, b); }
Int operator!(Int a) { return a ^ a.builder->truth(true); }

Int min(Int a, Operand b) {
  const auto [left, right] = meet(a, b);
  const Facts x = facts_of(left), y = facts_of(right);
  if (x.high <= y.low) return left;
  return y.high <= x.low ? right : apply<arith::MinSIOp>(left, right);
}

Int max(Int a, Operand b) {
  const auto [left, right] = meet(a, b);
  const Facts x = facts_of(left), y = facts_of(right);
  if (x.low >= y.high) return left;
  return y.low >= x.high ? right : apply<arith::MaxSIOp>(left, right);
}

Int ceil_div(Int a, Operand b) { return apply<arith::CeilDivSIOp>(a, b); }

Int select(Int condition, Operand then, Operand otherwise) {
  Builder& builder = *condition.builder;
  const auto [left, right] = meet(then.value ? builder(then.value) : builder.number(then.number), otherwise);
  return left.constant() && left.constant() == right.constant()
             ? left
             : builder(builder.fold<arith::SelectOp>(condition, left, right));
}

Int is_multiple(Int a, int64_t power) { return equal(a & (power - 1), 0); }

Int position(const layout::Digits& digits, Int number, int axis) {
  Int sum = number.builder->number(0);
  int weight = 1;
  const int total = layout::count(digits);
  for (const layout::Digit& digit : digits) {
    if (digit.axis == axis && digit.extent > 1 && digit.stride != 0) {
      const bool is_last = weight * digit.extent == total;
      if (weight == digit.stride && llvm::isPowerOf2_32(weight * digit.extent)) {
        sum = sum + (number & ((digit.extent - 1) * weight));
      } else {
        sum = sum + (is_last ? number / weight : number / weight % digit.extent) * digit.stride;
      }
    }
    weight *= digit.extent;
  }
  return sum;
}

Builder::Builder(Operation* op) : ImplicitLocOpBuilder(without_name(op->getLoc()), op) {}

Int Builder::number(int64_t value, Type type) {
  return (*this)(make<arith::ConstantOp>(tile::constant_from_bits(type ? type : getI32Type(), value)));
}

Value Builder::constant(DType type, double value) {
  return make<arith::ConstantOp>(
      tile::constant_from_bits(tile::scalar_type(getContext(), type), encode_value(type, value)));
}

Value Builder::zero(Type type) { return make<arith::ConstantOp>(tile::constant_from_bits(type, 0)); }

Value Builder::convert(Value value, DType from, DType to) {
  if (from == to) return value;
  const Type type = tile::scalar_type(getContext(), to);
  if (to == boolean) {
    if (is_integer(from)) return fold<arith::CmpIOp>(arith::CmpIPredicate::ne, value, zero(value.getType()));
    const DType wide = from == f64 ? f64 : f32;
    return fold<arith::CmpFOp>(arith::CmpFPredicate::UNE, convert(value, from, wide), constant(wide, 0));
  }
  if (from == boolean) return fold<arith::SelectOp>(value, constant(to, 1), constant(to, 0));
  if (is_float(from) || is_float(to)) {
    return fold<tile::ConvertOp>(type, value, is_unsigned_integer(from) || is_unsigned_integer(to));
  }
  if (bit_width(to) == bit_width(from)) return value;
  if (bit_width(to) < bit_width(from)) return fold<arith::TruncIOp>(type, value);
  return is_unsigned_integer(from) ? fold<arith::ExtUIOp>(type, value) : fold<arith::ExtSIOp>(type, value);
}

Value Builder::combine(tile::Reduction kind, DType type, Value a, Value b) {
  const bool sum = kind == tile::Reduction::sum, greatest = kind == tile::Reduction::max;
  if (is_float(type)) {
    if (sum) return make<arith::AddFOp>(a, b);
    return greatest ? Value(make<arith::MaxNumFOp>(a, b)) : make<arith::MinNumFOp>(a, b);
  }
  if (type == boolean) return sum || greatest ? Value(make<arith::OrIOp>(a, b)) : make<arith::AndIOp>(a, b);
  if (sum) return make<arith::AddIOp>(a, b);
  if (is_unsigned_integer(type)) return greatest ? Value(make<arith::MaxUIOp>(a, b)) : make<arith::MinUIOp>(a, b);
  return greatest ? Value(make<arith::MaxSIOp>(a, b)) : make<arith::MinSIOp>(a, b);
}

void Builder::branch(Int condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (condition.is(1)) return then();
  if (condition.is(0)) return otherwise ? otherwise() : void();
  auto op = make<scf::IfOp>(condition.value, /*withElseRegion=*/static_cast<bool>(otherwise));
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (!otherwise) return;
  setInsertionPointToStart(op.elseBlock());
  otherwise();
}

void Builder::repeat(int end, int step, int unroll, StringRef name, function_ref<void(Int)> body) {
  if (end <= 0) return;
  const Int begin = number(0);
  if (end <= step) return body(begin);
  const Int bound = number(end);
  auto loop = make<scf::ForOp>(begin.value, bound.value, number(step).value);
  loop->setAttr(simt::unroll_attribute, getI32IntegerAttr(unroll));
  const InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body((*this)(named(loop.getInductionVar(), name)));
}

Value Builder::alloc(DType type, ArrayRef<int64_t> shape, bool shared, const Twine& name) {
  const auto buffer = tile::BufferType::get(getContext(), shape, tile::element_type(getContext(), type), shared);
  return make<tile::AllocOp>(buffer, getStringAttr(name), Attribute());
}

Value Builder::alloc(DType type, ArrayRef<int64_t> shape, const layout::Fragment& layout, const Twine& name) {
  const Value fragment = alloc(type, shape, /*shared=*/false, name);
  set_layout(fragment.getDefiningOp(), layout);
  return fragment;
}

tile::ParallelOp Builder::parallel(ArrayRef<int64_t> shape, const Twine& what, function_ref<void(ValueRange)> body) {
  auto loop = make<tile::ParallelOp>(getDenseI64ArrayAttr(shape), tile::FragmentLayoutAttr());
  loop->setAttr(comment_attribute, getStringAttr(what));
  const InsertionGuard guard(*this);
  Block* block = createBlock(&loop.getBodyRegion(), {}, SmallVector<Type>(shape.size(), getI32Type()),
                             SmallVector<Location>(shape.size(), getLoc()));
  body(block->getArguments());
  return loop;
}

Value Builder::load(Value memory, ValueRange indices, std::optional<DType> as) {
  const DType type = tile::dtype_of(memory.getType());
  return convert(make<tile::LoadOp>(tile::scalar_type(getContext(), type), memory, indices), type, as.value_or(type));
}

SmallVector<Value> Builder::in_root(Value tile, ValueRange indices) {
  auto slice = tile.getDefiningOp<tile::SliceOp>();
  if (!slice) return indices;
  SmallVector<Value> outer(slice.getOffsets());
  auto own = indices.begin();
  for (auto [index, size] : llvm::zip(outer, slice.getSizes())) {
    if (size > 0) index = (*this)(*own++) + index;
  }
  return in_root(slice.getSource(), outer);
}

tile::ParallelOp Builder::copy(Value from, Value to) {
  return parallel(shape_of(to), "copy " + name_of(from) + " to " + name_of(to),
                  [&](ValueRange at) { make<tile::StoreOp>(load(from, at, tile::dtype_of(to.getType())), to, at); });
}

Value named(Value value, const Twine& name) {
  if (!isa<NameLoc>(value.getLoc()) && !value.getDefiningOp<arith::ConstantOp>()) {
    value.setLoc(NameLoc::get(StringAttr::get(value.getContext(), name), value.getLoc()));
  }
  return value;
}

Value fall_back_on(Value value, const Twine& name) {
  Operation* op = value.getDefiningOp();
  if (op && !isa<NameLoc, FusedLoc>(op->getLoc()) && !isa<arith::ConstantOp>(op))
    op->setLoc(FusedLoc::get(op->getContext(), op->getLoc(), StringAttr::get(op->getContext(), name)));
  return value;
}

}  // namespace kiln::compiler
