// Also the members of Value and Var.
#include "compiler/frontend/scalars.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

#include <bit>
#include <cmath>

namespace kiln {
namespace frontend {
namespace {

namespace arith = mlir::arith;
using Kind = Access::Kind;

std::uint64_t bits_of(const Value& literal) { return Access::handle(literal).number; }

bool is_negative(const Value& literal) {
  return Access::kind(literal) == Kind::integer && static_cast<std::int64_t>(bits_of(literal)) < 0;
}

double number_of(const Value& literal) {
  if (Access::kind(literal) == Kind::real) return std::bit_cast<double>(bits_of(literal));
  return decode_value(is_negative(literal) ? i64 : u64, bits_of(literal));
}

bool integer_fits(const Value& literal, DType type) {
  const int width = type == boolean ? 1 : bit_width(type);
  if (is_negative(literal)) {
    return is_signed_integer(type) && llvm::isIntN(width, static_cast<std::int64_t>(bits_of(literal)));
  }
  return llvm::isUIntN(is_signed_integer(type) ? width - 1 : width, bits_of(literal));
}

bool fits(const Value& literal, DType type) {
  if (!is_float(type)) return Access::kind(literal) != Kind::real && integer_fits(literal, type);
  const double number = number_of(literal), rounded = decode_value(type, encode_value(type, number));
  return std::isinf(number) == std::isinf(rounded) && (number == 0) == (rounded == 0);
}

DType literal_type(const Value& literal) {
  if (Access::kind(literal) == Kind::truth) return boolean;
  if (Access::kind(literal) == Kind::real) return f32;
  return integer_fits(literal, i32) ? i32 : integer_fits(literal, i64) ? i64 : u64;
}

mlir::Value convert_literal(Trace& trace, const Value& literal, DType type) {
  const bool wraps = is_integer(type) && Access::kind(literal) != Kind::real;
  return constant(trace, type, wraps ? bits_of(literal) : encode_value(type, number_of(literal)));
}

DType meet(Trace& trace, DType a, DType b) {
  if (a == b || b == boolean) return a;
  if (a == boolean) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (bit_width(a) != bit_width(b)) return bit_width(a) > bit_width(b) ? a : b;
  if (is_float(a)) return f32;
  trace.refuse(fmt::format("{} and {} have no common type", dtype_name(a), dtype_name(b)),
               "cast one to the other's type, or both to a wider one");
}

}  // namespace

bool is_literal(const Value& value) { return Access::kind(value) != Kind::traced; }

std::optional<std::int64_t> known_integer(Trace& trace, const Value& value) {
  if (!is_integer(value.dtype(Here()))) return std::nullopt;
  const Scalar scalar = scalar_of(trace, value);
  llvm::APInt bits;
  if (!matchPattern(scalar.value, mlir::m_ConstantInt(&bits))) return std::nullopt;
  if (is_signed_integer(scalar.type)) return bits.getSExtValue();
  return static_cast<std::int64_t>(bits.getLimitedValue(INT64_MAX));
}

DType common_type(Trace& trace, llvm::ArrayRef<Value> values) {
  const bool only_literals = llvm::all_of(values, is_literal);
  std::optional<DType> common;
  for (const Value& value : values) {
    if (is_literal(value) && !only_literals) continue;
    const DType type = arithmetic_type(value.dtype(Here()));
    common = common ? meet(trace, *common, type) : type;
  }
  const bool has_real = llvm::any_of(values, [](const Value& value) { return Access::kind(value) == Kind::real; });
  return has_real && !is_float(*common) ? f32 : *common;
}

mlir::Value constant(Trace& trace, DType type, std::uint64_t bits) {
  return trace.make<arith::ConstantOp>(tile::constant_from_bits(trace.type(type), bits));
}

mlir::Value convert(Trace& trace, Scalar scalar, DType type) {
  const auto [value, from] = scalar;
  const mlir::Type to = trace.type(type);
  if (value.getType() == to) return value;
  if (type == boolean) {
    const DType wide = arithmetic_type(from);
    const mlir::Value number = convert(trace, scalar, wide), zero = constant(trace, wide, 0);
    if (is_float(from)) return trace.fold<arith::CmpFOp>(arith::CmpFPredicate::UNE, number, zero);
    return trace.fold<arith::CmpIOp>(arith::CmpIPredicate::ne, number, zero);
  }
  if (from == boolean && is_float(type)) {
    const mlir::Value one = constant(trace, type, encode_value(type, 1));
    return trace.fold<arith::SelectOp>(value, one, constant(trace, type, encode_value(type, 0)));
  }
  if (is_float(from) || is_float(type)) {
    return trace.fold<tile::ConvertOp>(to, value, is_unsigned_integer(from) || is_unsigned_integer(type));
  }
  if (from != boolean && bit_width(type) < bit_width(from)) return trace.fold<arith::TruncIOp>(to, value);
  return is_signed_integer(from) ? trace.fold<arith::ExtSIOp>(to, value) : trace.fold<arith::ExtUIOp>(to, value);
}

Scalar scalar_of(Trace& trace, const Value& value) {
  if (is_literal(value)) return {operand_as(trace, value, literal_type(value)), literal_type(value)};
  const Record record = trace.lookup(Access::handle(value), "Value");
  return {record.value, record.type};
}

mlir::Value operand_as(Trace& trace, const Value& value, DType type) {
  if (!is_literal(value)) return convert(trace, scalar_of(trace, value), type);
  if (!fits(value, type)) {
    const std::string text = Access::kind(value) == Kind::real ? fmt::to_string(number_of(value))
                             : is_negative(value) ? fmt::to_string(static_cast<std::int64_t>(bits_of(value)))
                                                  : fmt::to_string(bits_of(value));
    trace.refuse(fmt::format("the literal {} does not fit {}", text, dtype_name(type)),
                 "work in a wider type, or convert the literal with cast");
  }
  return convert_literal(trace, value, type);
}

mlir::Value assigned_as(Trace& trace, const Value& value, DType type) {
  const bool rounds = is_literal(value) && (!is_integer(type) || Access::kind(value) == Kind::real);
  return rounds ? convert_literal(trace, value, type) : operand_as(trace, value, type);
}

mlir::Value index_of(Trace& trace, const Value& value, const char* what) {
  const DType type = value.dtype(Here());
  if (!is_integer(type)) {
    trace.refuse(fmt::format("{} must be an integer, but is {}", what, dtype_name(type)), "use cast(i32, ...)");
  }
  return operand_as(trace, value, index_type(type));
}

llvm::SmallVector<mlir::Value> indices_of(Trace& trace, const Operands& values, const char* what) {
  llvm::SmallVector<mlir::Value> indices;
  for (const Value& value : values.values()) indices.push_back(index_of(trace, value, what));
  return indices;
}

void check_type(Trace& trace, DType type) {
  if (type > boolean) trace.refuse(fmt::format("{} is no DType", static_cast<int>(type)), "name one, such as f32");
}

}  // namespace frontend

using namespace frontend;

Value::Value(const Var& variable, Here where) {
  Trace& trace = Trace::at(where);
  const Handle& handle = Access::handle(variable);
  const DType type = trace.lookup(handle, "Var").type;
  const Handle read = trace.record({trace.read(handle.number), type});
  handle_.trace = read.trace;
  handle_.number = read.number;
}

Value& Value::operator=(const Operand& other) & {
  handle_.assign(other.value().handle_, "Value", other.where());
  kind_ = other.value().kind_;
  return *this;
}

DType Value::dtype(Here where) const {
  return is_literal(*this) ? literal_type(*this) : Trace::at(where).lookup(handle_, "Value").type;
}

Var::Var(const Var& other, Here where) {
  if (other.handle_.trace != 0) *this = Operand(other, where);
}

Var& Var::operator=(const Operand& value) & {
  Trace& trace = Trace::at(value.where());
  if (handle_.trace == 0) {
    handle_.assign(trace.declare_variable(scalar_of(trace, value.value()), {}), "Var without a type", value.where());
  } else {
    trace.write(handle_.number, assigned_as(trace, value.value(), trace.lookup(handle_, "Var").type));
  }
  return *this;
}

Var var(DType type, const Operand& initial) { return var({}, type, initial); }

Var var(std::string_view name, DType type, const Operand& initial) {
  Trace& trace = Trace::at(initial.where());
  check_type(trace, type);
  if (name.empty()) name = trace.source_name({"Var", "auto"});
  const mlir::StringAttr title = name.empty() ? nullptr : trace.builder().getStringAttr(name);
  return Access::make<Var>(trace.declare_variable({assigned_as(trace, initial.value(), type), type}, title));
}

Value named(std::string_view name, const Operand& value) {
  Trace& trace = Trace::at(value.where());
  if (!is_literal(value.value())) give_name(scalar_of(trace, value.value()).value, trace.builder().getStringAttr(name));
  return value.value();
}

Value cast(DType type, const Operand& value) {
  Trace& trace = Trace::at(value.where());
  check_type(trace, type);
  const Value& from = value.value();
  return trace.wrap({is_literal(from) ? convert_literal(trace, from, type) : operand_as(trace, from, type), type});
}

Value bitcast(DType type, const Operand& value) {
  Trace& trace = Trace::at(value.where());
  check_type(trace, type);
  const Scalar from = scalar_of(trace, value.value());
  if (bit_width(from.type) != bit_width(type) || (from.type == boolean) != (type == boolean)) {
    trace.refuse(
        fmt::format("bitcast needs types of one width, but got {} and {}", dtype_name(from.type), dtype_name(type)),
        "use cast to convert the value");
  }
  if (from.value.getType() == trace.type(type)) return trace.wrap({from.value, type});
  return trace.wrap({trace.fold<mlir::arith::BitcastOp>(trace.type(type), from.value), type});
}

}  // namespace kiln
