// Records the operators and functions on scalars.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

#include "compiler/frontend/scalars.h"

namespace kiln {

using namespace frontend;
namespace arith = mlir::arith;
namespace math = mlir::math;

namespace {

// Two operands in their common type.
struct Pair {
  Pair(const Value& left, const Value& right, Here where)
      : trace(Trace::at(where)),
        type(common_type(trace, {left, right})),
        a(operand_as(trace, left, type)),
        b(operand_as(trace, right, type)) {}
  Pair(const Operand& left, const Operand& right) : Pair(left.value(), right.value(), right.where()) {}

  // Floats are left for the passes, which know whether the kernel is to be precise.
  template <class Op, class... Extra>
  Value apply(Extra... extra) const {
    return trace.wrap({is_float(type) ? trace.make<Op>(a, b, extra...) : trace.fold<Op>(a, b, extra...), type});
  }

  void need_numbers(const char* name) const {
    if (type == boolean) trace.refuse(fmt::format("{} does not apply to booleans", name), "use cast(i32, ...)");
  }

  std::optional<std::pair<llvm::APInt, llvm::APInt>> constants() const {
    llvm::APInt x, y;
    if (!matchPattern(a, mlir::m_ConstantInt(&x)) || !matchPattern(b, mlir::m_ConstantInt(&y))) return std::nullopt;
    return std::pair(x, y);
  }

  void check_overflow(llvm::APInt (llvm::APInt::*exact)(const llvm::APInt&, bool&) const) const {
    bool overflows = false;
    if (const auto known = constants(); known && (type == i32 || type == i64)) {
      (void)(known->first.*exact)(known->second, overflows);
    }
    if (overflows)
      trace.refuse(fmt::format("this overflows {}", dtype_name(type)),
                   "cast an operand to a wider or an unsigned type");
  }

  void check_division(const char* name) const {
    need_numbers(name);
    if (matchPattern(b, mlir::m_Zero())) trace.refuse("this divides by zero", "divide by another integer");
    check_overflow(&llvm::APInt::sdiv_ov);
  }

  Trace& trace;
  DType type;
  mlir::Value a, b;
};

template <class FloatOp, class IntegerOp>
Value ring(const Pair& pair, const char* name, llvm::APInt (llvm::APInt::*exact)(const llvm::APInt&, bool&) const) {
  pair.need_numbers(name);
  if (is_float(pair.type)) return pair.apply<FloatOp>();
  pair.check_overflow(exact);
  const bool never_wraps = pair.type == i32 || pair.type == i64;
  return pair.apply<IntegerOp>(never_wraps ? arith::IntegerOverflowFlags::nsw : arith::IntegerOverflowFlags::none);
}

template <class Op>
Value bitwise(const Pair& pair, const char* name) {
  if (is_float(pair.type)) {
    pair.trace.refuse(fmt::format("{} does not apply to {}", name, dtype_name(pair.type)),
                      "use bitcast to get the bits");
  }
  return pair.apply<Op>();
}

template <class SignedOp, class UnsignedOp>
Value shift(const Operand& a, const Operand& b) {
  Trace& trace = Trace::at(b.where());
  const DType by = b.value().dtype(Here());
  const DType type = is_literal(a.value()) && !is_literal(b.value()) ? by : a.value().dtype(Here());
  if (!is_integer(type) || !is_integer(by)) trace.refuse("a shift needs integers", "use cast or bitcast");
  if (const auto count = known_integer(trace, b.value()); count && (*count < 0 || *count >= bit_width(type))) {
    trace.refuse(fmt::format("{} cannot be shifted by {}", dtype_name(type), *count),
                 fmt::format("shift by 0 to {}, or cast to a wider type first", bit_width(type) - 1));
  }
  const mlir::Value left = operand_as(trace, a.value(), type), right = operand_as(trace, b.value(), type);
  return trace.wrap(
      {is_signed_integer(type) ? trace.fold<SignedOp>(left, right) : trace.fold<UnsignedOp>(left, right), type});
}

Value compare(const Operand& a, const Operand& b, arith::CmpFPredicate real, arith::CmpIPredicate with_sign,
              arith::CmpIPredicate without_sign) {
  Pair pair(a, b);
  Trace& trace = pair.trace;
  if (is_float(pair.type)) return trace.wrap({trace.make<arith::CmpFOp>(real, pair.a, pair.b), boolean});
  if (pair.type == boolean) {
    pair.a = convert(trace, {pair.a, boolean}, i32);
    pair.b = convert(trace, {pair.b, boolean}, i32);
  }
  const auto predicate = is_unsigned_integer(pair.type) ? without_sign : with_sign;
  return trace.wrap({trace.fold<arith::CmpIOp>(predicate, pair.a, pair.b), boolean});
}

template <class FloatOp, class SignedOp, class UnsignedOp, class BooleanOp>
Value extreme(const Pair& pair) {
  if (is_float(pair.type)) return pair.apply<FloatOp>();
  if (pair.type == boolean) return pair.apply<BooleanOp>();
  return is_signed_integer(pair.type) ? pair.apply<SignedOp>() : pair.apply<UnsignedOp>();
}

// Computes in at least f32, and gives the operands' type.
template <class Op, std::size_t... I>
Value function(Here where, llvm::ArrayRef<Value> values, std::index_sequence<I...> /*operands*/,
               arith::FastMathFlags flags = arith::FastMathFlags::none) {
  Trace& trace = Trace::at(where);
  const DType common = common_type(trace, values);
  const DType type = is_float(common) ? common : f32, wide = type == f64 ? f64 : f32;
  const std::array operands{convert(trace, {operand_as(trace, values[I], type), type}, wide)...};
  return trace.wrap({convert(trace, {trace.make<Op>(operands[I]..., flags), wide}, type), type});
}

template <class Op>
Value function(const Operand& x) {
  return function<Op>(x.where(), x.value(), std::make_index_sequence<1>());
}

Operand truth(const Operand& x) { return {cast(boolean, x), x.where()}; }

}  // namespace

Value operator+(const Operand& a, const Operand& b) {
  return ring<arith::AddFOp, arith::AddIOp>({a, b}, "+", &llvm::APInt::sadd_ov);
}
Value operator-(const Operand& a, const Operand& b) {
  return ring<arith::SubFOp, arith::SubIOp>({a, b}, "-", &llvm::APInt::ssub_ov);
}
Value operator*(const Operand& a, const Operand& b) {
  return ring<arith::MulFOp, arith::MulIOp>({a, b}, "*", &llvm::APInt::smul_ov);
}

Value operator/(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  if (is_float(pair.type)) return pair.apply<arith::DivFOp>();
  pair.check_division("/");
  return is_signed_integer(pair.type) ? pair.apply<arith::DivSIOp>() : pair.apply<arith::DivUIOp>();
}

Value operator%(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  if (is_float(pair.type))
    return function<arith::RemFOp>(b.where(), {a.value(), b.value()}, std::make_index_sequence<2>());
  pair.check_division("%");
  return is_signed_integer(pair.type) ? pair.apply<arith::RemSIOp>() : pair.apply<arith::RemUIOp>();
}

Value floor_div(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  if (is_float(pair.type)) return floor({a / b, b.where()});
  pair.check_division("floor_div");
  return is_signed_integer(pair.type) ? pair.apply<arith::FloorDivSIOp>() : pair.apply<arith::DivUIOp>();
}

Value ceil_div(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  const Here where = b.where();
  if (is_float(pair.type)) return ceil({a / b, where});
  pair.check_division("ceil_div");
  if (is_signed_integer(pair.type)) return pair.apply<arith::CeilDivSIOp>();
  return Operand(a / b, where) + truth({a % b, where});
}

Value operator&(const Operand& a, const Operand& b) { return bitwise<arith::AndIOp>({a, b}, "&"); }
Value operator|(const Operand& a, const Operand& b) { return bitwise<arith::OrIOp>({a, b}, "|"); }
Value operator^(const Operand& a, const Operand& b) { return bitwise<arith::XOrIOp>({a, b}, "^"); }
Value operator<<(const Operand& a, const Operand& b) { return shift<arith::ShLIOp, arith::ShLIOp>(a, b); }
Value operator>>(const Operand& a, const Operand& b) { return shift<arith::ShRSIOp, arith::ShRUIOp>(a, b); }
Value operator&&(const Operand& a, const Operand& b) { return truth(a) & truth(b); }
Value operator||(const Operand& a, const Operand& b) { return truth(a) | truth(b); }
Value operator!(const Operand& a) { return truth(a) ^ Operand(true, a.where()); }

using Real = arith::CmpFPredicate;
using Whole = arith::CmpIPredicate;
Value operator==(const Operand& a, const Operand& b) { return compare(a, b, Real::OEQ, Whole::eq, Whole::eq); }
Value operator!=(const Operand& a, const Operand& b) { return compare(a, b, Real::UNE, Whole::ne, Whole::ne); }
Value operator<(const Operand& a, const Operand& b) { return compare(a, b, Real::OLT, Whole::slt, Whole::ult); }
Value operator<=(const Operand& a, const Operand& b) { return compare(a, b, Real::OLE, Whole::sle, Whole::ule); }
Value operator>(const Operand& a, const Operand& b) { return compare(a, b, Real::OGT, Whole::sgt, Whole::ugt); }
Value operator>=(const Operand& a, const Operand& b) { return compare(a, b, Real::OGE, Whole::sge, Whole::uge); }

Value operator+(const Operand& a) { return a.value(); }

Value operator-(const Operand& a) {
  Trace& trace = Trace::at(a.where());
  const DType type = common_type(trace, a.value());
  if (!is_float(type)) return Operand(0, a.where()) - a;
  return trace.wrap({trace.make<arith::NegFOp>(operand_as(trace, a.value(), type)), type});
}

Value operator~(const Operand& a) {
  Trace& trace = Trace::at(a.where());
  const DType type = common_type(trace, a.value());
  return bitwise<arith::XOrIOp>({a.value(), trace.wrap({constant(trace, type, ~std::uint64_t{0}), type}), a.where()},
                                "~");
}

Value detail::minimum(const Value& a, const Value& b, Here where) {
  return extreme<arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp, arith::AndIOp>({a, b, where});
}

Value detail::maximum(const Value& a, const Value& b, Here where) {
  return extreme<arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp, arith::OrIOp>({a, b, where});
}

Value select(const Operand& condition, const Operand& then, const Operand& otherwise) {
  Trace& trace = Trace::at(condition.where());
  const Value &a = then.value(), &b = otherwise.value();
  const bool alike = !is_literal(a) && !is_literal(b) && a.dtype(Here()) == b.dtype(Here());
  const DType type = alike ? a.dtype(Here()) : common_type(trace, {a, b});
  const mlir::Value test = assigned_as(trace, condition.value(), boolean), first = operand_as(trace, a, type);
  return trace.wrap({trace.fold<arith::SelectOp>(test, first, operand_as(trace, b, type)), type});
}

Value abs(const Operand& x) {
  Trace& trace = Trace::at(x.where());
  const DType type = common_type(trace, x.value());
  if (is_float(type)) return function<math::AbsFOp>(x);
  if (!is_signed_integer(type)) return x.value();
  return trace.wrap({trace.fold<math::AbsIOp>(operand_as(trace, x.value(), type)), type});
}

Value fma(const Operand& a, const Operand& b, const Operand& c) {
  const std::array values{a.value(), b.value(), c.value()};
  if (!is_float(common_type(Trace::at(c.where()), values))) return Operand(a * b, c.where()) + c;
  return function<math::FmaOp>(c.where(), values, std::make_index_sequence<3>());
}

Value exp(const Operand& x) { return function<math::ExpOp>(x); }
Value exp2(const Operand& x) { return function<math::Exp2Op>(x); }
Value log(const Operand& x) { return function<math::LogOp>(x); }
Value log2(const Operand& x) { return function<math::Log2Op>(x); }
Value sqrt(const Operand& x) { return function<math::SqrtOp>(x); }
Value rsqrt(const Operand& x) { return function<math::RsqrtOp>(x); }
Value tanh(const Operand& x) { return function<math::TanhOp>(x); }
Value erf(const Operand& x) { return function<math::ErfOp>(x); }
Value sin(const Operand& x) { return function<math::SinOp>(x); }
Value cos(const Operand& x) { return function<math::CosOp>(x); }
Value floor(const Operand& x) { return function<math::FloorOp>(x); }
Value round(const Operand& x) { return function<math::RoundOp>(x); }
Value rint(const Operand& x) { return function<math::RoundEvenOp>(x); }

Value ceil(const Operand& x) {
  const Here where = x.where();
  const Operand real(is_float(x.value().dtype(where)) ? x.value() : cast(f32, x), where);
  return -Operand(floor({-real, where}), where);
}

template <class>
Value floor_mod(const Operand& a, const Operand& b) {
  const Here where = b.where();
  auto here = [&](const Value& value) { return Operand(value, where); };
  const Pair pair(a, b);
  if (!is_float(pair.type)) pair.check_division("floor_mod");
  const Operand divisor = here(pair.trace.wrap({pair.b, pair.type}));
  const std::int64_t known = known_integer(pair.trace, divisor.value()).value_or(0);
  if (known > 0 && llvm::isPowerOf2_64(known)) return here(pair.trace.wrap({pair.a, pair.type})) & here(known - 1);
  const Operand rest = here(a % b), zero = here(0);
  if (is_unsigned_integer(pair.type)) return rest.value();
  const Value crosses = select(here(divisor < zero), here(rest > zero), here(rest < zero));
  return rest + here(select(here(crosses), divisor, zero));
}
template Value floor_mod<>(const Operand&, const Operand&);

template <class>
Value clamp(const Operand& x, const Operand& low, const Operand& high) {
  return detail::minimum(detail::maximum(x.value(), low.value(), x.where()), high.value(), x.where());
}
template Value clamp<>(const Operand&, const Operand&, const Operand&);

template <class>
Value isnan(const Operand& x) {
  return x != x;  // NOLINT(misc-redundant-expression): tests for NaN
}
template Value isnan<>(const Operand&);

template <class>
Value pow(const Operand& base, const Operand& exponent) {
  return function<math::PowFOp>(exponent.where(), {base.value(), exponent.value()}, std::make_index_sequence<2>());
}
template Value pow<>(const Operand&, const Operand&);

template <class>
Value fast_tanh(const Operand& x) {
  if (x.value().dtype(x.where()) == f64) return tanh(x);
  return function<math::TanhOp>(x.where(), x.value(), std::make_index_sequence<1>(), arith::FastMathFlags::afn);
}
template Value fast_tanh<>(const Operand&);

template <class>
Value detail::by_argument::sigmoid(const Operand& x) {
  auto here = [&](const Value& value) { return Operand(value, x.where()); };
  const DType common = common_type(Trace::at(x.where()), x.value());
  const Value power = exp(here(-here(cast(common == f64 ? f64 : f32, x))));
  return cast(is_float(common) ? common : f32, here(here(1) / here(here(1) + here(power))));
}
template Value detail::by_argument::sigmoid<>(const Operand&);

Value multiple_of(const Operand& value, int factor) {
  Trace& trace = Trace::at(value.where());
  if (factor < 1) trace.refuse(fmt::format("the factor {} is not positive", factor), "promise a factor of 1 or more");
  const DType type = value.value().dtype(Here());
  const mlir::Value promised =
      trace.make<tile::MultipleOp>(trace.type(index_type(type)), index_of(trace, value.value(), "a multiple"), factor);
  return trace.wrap({convert(trace, {promised, index_type(type)}, type), type});
}

Value detail::inline_cuda(DType type, std::string_view text, const Operands& values, Here where) {
  Trace& trace = Trace::at(where);
  check_type(trace, type);
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Type> types;
  for (const Value& value : values.values()) {
    const auto scalar = scalar_of(trace, value);
    operands.push_back(scalar.value);
    types.push_back(tile::element_type(trace.context(), scalar.type));
  }
  types.push_back(tile::element_type(trace.context(), type));
  return trace.wrap(
      {trace.make<tile::InlineOp>(trace.type(type), text, operands, trace.builder().getTypeArrayAttr(types)), type});
}

}  // namespace kiln
