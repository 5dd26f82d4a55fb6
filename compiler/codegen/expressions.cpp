#include "compiler/codegen/expressions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

#include "compiler/analysis/facts.h"
#include "compiler/codegen/names.h"
#include "dialects/simt/ops.h"
#include "dialects/tile/types.h"

namespace kiln::compiler {

using namespace mlir;
using enum Expression::Binding;

namespace {

std::string within(const Expression& operand, Expression::Binding loosest) {
  return operand.binding <= loosest ? operand.text : "(" + operand.text + ")";
}

Expression call_of(const Twine& function, ArrayRef<Expression> operands) {
  const auto texts = llvm::map_to_vector(operands, [](const Expression& operand) { return operand.text; });
  return {fmt::format("{}({})", function.str(), fmt::join(texts, ", "))};
}

Expression infix(const Expression& left, StringRef symbol, const Expression& right) {
  const auto is = [&](std::initializer_list<StringRef> symbols) { return llvm::is_contained(symbols, symbol); };
  const auto own = is({"*", "/", "%"})                      ? product
                   : is({"+", "-"})                         ? sum
                   : is({"<", "<=", ">", ">=", "==", "!="}) ? comparison
                   : is({"&&"})                             ? conjunction
                   : is({"||"})                             ? disjunction
                                                            : bitwise;
  // Brackets stay wherever a reader would have to look the precedence up.
  const auto loosest = own == sum ? product : own == comparison ? sum : own > comparison ? comparison : unary;
  const bool is_logical = own > comparison, chains = is_logical || own == product || own == sum;
  const auto side = [&](const Expression& operand, bool may_chain) {
    return may_chain && operand.binding == own ? operand.text : within(operand, loosest);
  };
  return {side(left, chains) + " " + symbol.str() + " " + side(right, is_logical), own};
}

Expression literal(TypedAttr value) {
  const DType type = tile::dtype_of(value.getType());
  const uint64_t bits = tile::bits_of_constant(value);
  const std::string name = simt::spelling(value.getType());
  if (type == boolean) return {bits != 0 ? "true" : "false"};
  if (is_integer(type) && type != i4) {
    const int64_t number = cast<IntegerAttr>(value).getValue().getSExtValue();
    if (bit_width(type) < 32 || number == llvm::minIntN(bit_width(type)))
      return {number == INT64_MIN ? "i64(1ULL << 63)" : fmt::format("{}({})", name, number)};
    return {fmt::format("{}{}", number, type == i64 ? "LL" : ""), number < 0 ? unary : primary};
  }
  if (type != f32 && type != f64) return {fmt::format("{}{{{:#x}}}", name, bits)};
  const double number = decode_value(type, bits);
  if (type == f32 && std::isinf(number)) return {number < 0 ? "-infinity" : "infinity", unary};
  if (type == f32 && bits == 0x7fc00000) return {"KILN_NAN"};
  if (!std::isfinite(number)) return {fmt::format("bitcast<{}>({:#x}{})", name, bits, type == f64 ? "ULL" : "U")};
  std::string text = type == f32 ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return {text + (type == f32 ? "f" : ""), std::signbit(number) ? unary : primary};
}

// Integers are kept in signed types. C++ computes in `int` or wider, and leaves signed overflow undefined.
class Integers {
 public:
  Integers(Operation* op, ArrayRef<Expression> operands)
      : op_(op), operands_(operands), width_(static_cast<int>(op->getOperand(0).getType().getIntOrFloatBitWidth())) {}

  Expression with_sign(size_t index) const {
    return width_ == 4 ? call_of("convert<i32>", operands_[index]) : operands_[index];
  }

  Expression without_sign(size_t index) const {
    if (width_ == 4) return call_of("convert<u32>", call_of("bitcast<u4>", operands_[index]));
    const Expression own = width_ == 1 ? operands_[index] : call_of("u" + Twine(width_), operands_[index]);
    return width_ < 32 ? call_of("u32", own) : own;
  }

  Expression to_result(const Expression& value) const {
    const Type type = op_->getResult(0).getType();
    if (type.isInteger(1)) return infix(infix(value, "&", {"1"}), "!=", {"0"});
    return call_of(type.isInteger(4) ? "convert<i4>" : simt::spelling(type), value);
  }

  Expression signed_infix(StringRef symbol) const {
    const Expression value = infix(with_sign(0), symbol, with_sign(1));
    return width_ >= 32 ? value : to_result(value);
  }
  Expression unsigned_infix(StringRef symbol) const {
    return to_result(infix(without_sign(0), symbol, without_sign(1)));
  }
  Expression arithmetic(StringRef symbol) const {
    return cast<arith::ArithIntegerOverflowFlagsInterface>(op_).hasNoSignedWrap() ? signed_infix(symbol)
                                                                                  : unsigned_infix(symbol);
  }
  Expression on_bits(StringRef symbol, StringRef logical) const {
    return width_ == 1 ? infix(operands_[0], logical, operands_[1]) : signed_infix(symbol);
  }

  Expression signed_call(StringRef function) const {
    SmallVector<Expression> values;
    for (size_t index = 0; index < operands_.size(); ++index)
      values.push_back(width_ < 32 ? call_of("i32", with_sign(index)) : with_sign(index));
    return width_ >= 32 ? call_of(function, values) : to_result(call_of(function, values));
  }
  Expression unsigned_call(StringRef function) const {
    return to_result(call_of(function, {without_sign(0), without_sign(1)}));
  }

  Expression division(StringRef symbol, StringRef function) const {
    const Facts divisor = facts_of(op_->getOperand(1));
    return divisor.is_constant() && divisor.low > 0 ? signed_infix(symbol) : signed_call(function);
  }

  Expression compare() const {
    static constexpr std::array symbols = {"==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">="};
    const arith::CmpIPredicate predicate = cast<arith::CmpIOp>(op_).getPredicate();
    const char* symbol = symbols.at(static_cast<size_t>(predicate));
    return predicate >= arith::CmpIPredicate::ult ? infix(without_sign(0), symbol, without_sign(1))
                                                  : infix(with_sign(0), symbol, with_sign(1));
  }

 private:
  Operation* op_;
  ArrayRef<Expression> operands_;
  int width_;
};

std::optional<Expression> integer_expression(Operation* op, ArrayRef<Expression> operands) {
  using namespace arith;
  const Integers in(op, operands);
  if (isa<XOrIOp>(op) && operands[1].text == "true") return negation_of(operands[0]);
  if (isa<AddIOp>(op)) return in.arithmetic("+");
  if (isa<SubIOp>(op)) return in.arithmetic("-");
  if (isa<MulIOp>(op)) return in.arithmetic("*");
  if (isa<ShLIOp>(op)) return in.unsigned_infix("<<");
  if (isa<ShRSIOp>(op)) return in.signed_infix(">>");
  if (isa<ShRUIOp>(op)) return in.unsigned_infix(">>");
  if (isa<AndIOp>(op)) return in.on_bits("&", "&&");
  if (isa<OrIOp>(op)) return in.on_bits("|", "||");
  if (isa<XOrIOp>(op)) return in.on_bits("^", "!=");
  if (isa<DivSIOp>(op)) return in.division("/", "quotient");
  if (isa<RemSIOp>(op)) return in.division("%", "remainder_of");
  if (isa<DivUIOp>(op)) return in.unsigned_call("quotient");
  if (isa<RemUIOp>(op)) return in.unsigned_call("remainder_of");
  if (isa<FloorDivSIOp>(op)) return in.signed_call("floor_div");
  if (isa<CeilDivSIOp>(op)) return in.signed_call("ceil_div");
  if (isa<CeilDivUIOp>(op)) return in.unsigned_call("ceil_div");
  if (isa<MinSIOp, MaxSIOp>(op)) return in.signed_call(isa<MinSIOp>(op) ? "minimum" : "maximum");
  if (isa<MinUIOp, MaxUIOp>(op)) return in.unsigned_call(isa<MinUIOp>(op) ? "minimum" : "maximum");
  if (isa<math::AbsIOp>(op)) return in.signed_call("absolute");
  if (isa<CmpIOp>(op)) return in.compare();
  if (isa<ExtSIOp>(op) && op->getOperand(0).getType().isInteger(1))
    return in.to_result({"-" + within(operands[0], primary), unary});
  if (isa<ExtSIOp, TruncIOp>(op)) return in.to_result(in.with_sign(0));
  if (isa<ExtUIOp>(op)) return in.to_result(in.without_sign(0));
  return std::nullopt;
}

Expression float_comparison(arith::CmpFPredicate predicate, const Expression& a, const Expression& b) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
    case AlwaysFalse: return {"false"};
    case OEQ: return infix(a, "==", b);
    case OGT: return infix(a, ">", b);
    case OGE: return infix(a, ">=", b);
    case OLT: return infix(a, "<", b);
    case OLE: return infix(a, "<=", b);
    case UNE: return infix(a, "!=", b);
    case ONE: return infix(infix(a, "<", b), "||", infix(a, ">", b));
    case ORD: return infix(infix(a, "==", a), "&&", infix(b, "==", b));
    default: {
      // The opposites of the predicates from UEQ on.
      static constexpr std::array opposites = {ONE, OLE, OLT, OGE, OGT, OEQ, ORD, AlwaysFalse};
      const auto opposite = opposites.at(static_cast<size_t>(predicate) - static_cast<size_t>(UEQ));
      return negation_of(float_comparison(opposite, a, b));
    }
  }
}

std::optional<Expression> float_expression(Operation* op, ArrayRef<Expression> operands) {
  using namespace arith;
  if (isa<AddFOp>(op)) return infix(operands[0], "+", operands[1]);
  if (isa<SubFOp>(op)) return infix(operands[0], "-", operands[1]);
  if (isa<NegFOp>(op)) return Expression{"-" + within(operands[0], primary), unary};
  if (isa<MulFOp, DivFOp>(op)) {
    const bool is_half = getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() < 32;
    if (isa<MulFOp>(op)) return is_half ? infix(operands[0], "*", operands[1]) : call_of("multiply", operands);
    return is_half ? infix(operands[0], "/", operands[1]) : call_of("divide", operands);
  }
  if (isa<RemFOp>(op)) return call_of("math_fmod", operands);
  if (isa<MinNumFOp, MaxNumFOp>(op)) return call_of(isa<MinNumFOp>(op) ? "minimum" : "maximum", operands);
  if (auto compare = dyn_cast<CmpFOp>(op)) return float_comparison(compare.getPredicate(), operands[0], operands[1]);
  if (isa<math::AbsFOp>(op)) return call_of("absolute", operands);
  if (isa<math::RoundEvenOp>(op)) return call_of("math_rint", operands);
  if (auto tanh = dyn_cast<math::TanhOp>(op); tanh && tanh.getFastmath() == FastMathFlags::afn)
    return call_of("fast_tanh", operands);
  if (isa<math::PowFOp>(op)) return call_of("math_pow", operands);
  if (isa<math::MathDialect>(op->getDialect())) return call_of("math_" + op->getName().stripDialect(), operands);
  return std::nullopt;
}

Expression call_expression(simt::CallOp call, ArrayRef<Expression> operands) {
  if (!call.getPattern()) {
    if (call.getCallee().empty() || call.getCallee().starts_with("."))
      return call_of(operands[0].text + call.getCallee(), operands.drop_front());
    SmallVector<Expression> values(operands);
    if (call.getText()) values.insert(values.begin(), {as_string_literal(*call.getText())});
    return call_of(call.getCallee(), values);
  }
  std::string text;
  for (StringRef rest = call.getCallee(); !rest.empty();) {
    size_t index = 0;
    if (StringRef after = rest; after.consume_front("{") && !after.consumeInteger(10, index) &&
                                after.consume_front("}") && index < operands.size()) {
      text += within(operands[index], call.getPure() && rest.contains(' ') ? comparison : primary);
      rest = after;
    } else {
      text += rest.front() == '\n' ? ' ' : rest.front();
      rest = rest.drop_front();
    }
  }
  const bool is_member = (call.getPure() || call.getReadOnly()) && !call.getCallee().contains(' ');
  return {text, is_member ? primary : other};
}

}  // namespace

Expression negation_of(const Expression& condition) { return {"!" + within(condition, primary), unary}; }

std::optional<Expression> expression_for(Operation* op, ArrayRef<Expression> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) return literal(constant.getValue());
  if (auto call = dyn_cast<simt::CallOp>(op)) return call_expression(call, operands);
  if (auto get = dyn_cast<simt::GetOp>(op)) {
    auto part = dyn_cast<VectorType>(get.getType());
    if (!get.getIndex()) return operands[0];
    return Expression{part ? fmt::format("{}.part<{}>({})", operands[0].text, part.getNumElements(), operands[1].text)
                           : fmt::format("{}[{}]", operands[0].text, operands[1].text)};
  }
  if (isa<arith::SelectOp>(op))
    return Expression{within(operands[0], disjunction) + " ? " + within(operands[1], disjunction) + " : " +
                          within(operands[2], disjunction),
                      other};
  if (isa<arith::BitcastOp>(op))
    return call_of("bitcast<" + simt::spelling(op->getResult(0).getType()) + ">", operands);
  if (operands.empty()) return std::nullopt;
  return op->getOperand(0).getType().isInteger() ? integer_expression(op, operands) : float_expression(op, operands);
}

}  // namespace kiln::compiler
