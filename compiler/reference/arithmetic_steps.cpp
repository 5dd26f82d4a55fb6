// The meaning of the ops on scalars. Floats are computed in double and rounded once to their own type.
#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

#include "compiler/frontend/accesses.h"
#include "compiler/reference/machine.h"

namespace kiln::reference {

using namespace mlir;

namespace {

using Wide = __int128;

// The registers of an op with one result. An operand that it lacks stands for its last.
struct Operands {
  Operands(Machine& machine, Operation* op)
      : machine(machine),
        op(op),
        type(tile::dtype_of(op->getOperand(0).getType())),
        width(value_bits(type)),
        result(machine.scalar(op->getResult(0))),
        a(machine.scalar(op->getOperand(0))),
        b(machine.scalar(op->getOperand(op->getNumOperands() > 1 ? 1 : 0))),
        c(machine.scalar(op->getOperands().back())) {}

  // Computes exactly, then wraps, or reports an overflow.
  template <class F>
  Step with_sign_exactly(const char* name, bool may_wrap, F function) const {
    return [*this, name, may_wrap, function] {
      const std::int64_t x = with_sign(a, width), y = with_sign(b, width);
      const Wide exact = function(*this, x, y);
      result = truncated(static_cast<std::uint64_t>(exact), width);
      if (may_wrap || with_sign(result, width) == exact) return;
      machine.fail(op, fmt::format("this overflows {}", dtype_name(type)),
                   "cast an operand to a wider or an unsigned type",
                   {op->getNumOperands() == 1 ? fmt::format("it is {}({})", name, x)
                                              : fmt::format("it is {} {} {}", x, name, y)});
    };
  }

  template <class F>
  Step on_codes(F function) const {
    return [*this, function] { result = function(*this); };
  }

  template <class F>
  Step on_reals(F function) const {
    return [*this, function] { result = encode_value(type, function(number_of(type, a), number_of(type, b))); };
  }

  Step on_real(double (*function)(double)) const {
    return [*this, function] { result = encode_value(type, function(number_of(type, a))); };
  }

  template <class Integer>
  Integer divisor(Integer value) const {
    if (value == 0) machine.fail(op, "this divides by zero", "guard it with if_, or divide by max(x, 1)");
    return value;
  }

  Code shift_count() const {
    if (b >= static_cast<Code>(width)) {
      machine.fail(op, fmt::format("{} bits cannot be shifted by {}", width, with_sign(b, width)),
                   fmt::format("shift by 0 to {}", width - 1));
    }
    return b;
  }

  Machine& machine;
  Operation* op;
  DType type;
  int width;
  Code& result;
  const Code &a, &b, &c;
};

using In = const Operands&;

Wide rounded_down(Wide x, Wide y) { return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0); }

Step comparison(In in, arith::CmpFPredicate predicate) {
  // For each predicate in order, whether it holds when a is less (1), equal (2), greater (4) or unordered (8).
  static constexpr std::array holds{0, 2, 4, 6, 1, 3, 5, 7, 10, 12, 14, 9, 11, 13, 8, 15};
  return in.on_codes([cases = holds.at(static_cast<std::size_t>(predicate))](In o) {
    const double x = number_of(o.type, o.a), y = number_of(o.type, o.b);
    return (cases & (x < y ? 1 : x == y ? 2 : x > y ? 4 : 8)) != 0;
  });
}

Step integer_step(In in) {
  const bool narrow = in.width < 32;
  const int result_width = value_bits(tile::dtype_of(in.op->getResult(0).getType()));
  auto exactly = [&](const char* name, auto function) {
    return [&in, name, function](auto op) { return in.with_sign_exactly(name, !op.hasNoSignedWrap(), function); };
  };
  auto dividing = [&](const char* name, auto function) {
    return [&in, narrow, name, function](auto) {
      return in.with_sign_exactly(name, narrow, [function](In o, Wide x, Wide y) { return function(x, o.divisor(y)); });
    };
  };
  auto codes = [&](auto function) { return [&in, function](auto) { return in.on_codes(function); }; };
  return TypeSwitch<Operation*, Step>(in.op)
      .Case<arith::AddIOp>(exactly("+", [](In, Wide x, Wide y) { return x + y; }))
      .Case<arith::SubIOp>(exactly("-", [](In, Wide x, Wide y) { return x - y; }))
      .Case<arith::MulIOp>(exactly("*", [](In, Wide x, Wide y) { return x * y; }))
      .Case<arith::DivSIOp>(dividing("/", [](Wide x, Wide y) { return x / y; }))
      .Case<arith::RemSIOp>(dividing("%", [](Wide x, Wide y) { return x % y; }))
      .Case<arith::FloorDivSIOp>(dividing("/", rounded_down))
      .Case<arith::CeilDivSIOp>(dividing("/", [](Wide x, Wide y) { return -rounded_down(-x, y); }))
      .Case([&](math::AbsIOp) {
        return in.with_sign_exactly("abs", narrow, [](In, Wide x, Wide) { return x < 0 ? -x : x; });
      })
      .Case<arith::DivUIOp>(codes([](In o) { return o.a / o.divisor(o.b); }))
      .Case<arith::RemUIOp>(codes([](In o) { return o.a % o.divisor(o.b); }))
      .Case<arith::MinUIOp>(codes([](In o) { return std::min(o.a, o.b); }))
      .Case<arith::MaxUIOp>(codes([](In o) { return std::max(o.a, o.b); }))
      .Case<arith::MinSIOp, arith::MinNumFOp>(codes([](In o) { return least(o.type, o.a, o.b); }))
      .Case<arith::MaxSIOp, arith::MaxNumFOp>(codes([](In o) { return greatest(o.type, o.a, o.b); }))
      .Case<arith::AndIOp>(codes([](In o) { return o.a & o.b; }))
      .Case<arith::OrIOp>(codes([](In o) { return o.a | o.b; }))
      .Case<arith::XOrIOp>(codes([](In o) { return o.a ^ o.b; }))
      .Case<arith::ShLIOp>(codes([](In o) { return truncated(o.a << o.shift_count(), o.width); }))
      .Case<arith::ShRUIOp>(codes([](In o) { return o.a >> o.shift_count(); }))
      .Case<arith::ShRSIOp>(codes([](In o) { return truncated(with_sign(o.a, o.width) >> o.shift_count(), o.width); }))
      .Case<arith::ExtUIOp, arith::BitcastOp>(codes([](In o) { return o.a; }))
      .Case<arith::ExtSIOp, arith::TruncIOp>(
          codes([result_width](In o) { return truncated(with_sign(o.a, o.width), result_width); }))
      .Case<arith::SelectOp>(codes([](In o) { return o.a != 0 ? o.b : o.c; }))
      .Case([&](arith::CmpIOp op) {
        return in.on_codes([predicate = op.getPredicate()](In o) {
          return arith::applyCmpPredicate(predicate, APInt(o.width, o.a), APInt(o.width, o.b));
        });
      })
      .Case([&](tile::MultipleOp op) {
        return in.on_codes([factor = static_cast<std::int64_t>(op.getFactor())](In o) {
          if (const std::int64_t value = with_sign(o.a, o.width); value % factor != 0) {
            o.machine.fail(o.op, fmt::format("{} is not the multiple of {} that was promised", value, factor),
                           "promise a smaller factor");
          }
          return o.a;
        });
      })
      .Default([](Operation*) { return Step(); });
}

Step real_step(In in) {
  auto reals = [&](auto function) { return [&in, function](auto) { return in.on_reals(function); }; };
  auto real = [&](double (*function)(double)) { return [&in, function](auto) { return in.on_real(function); }; };
  return TypeSwitch<Operation*, Step>(in.op)
      .Case<arith::AddFOp>(reals(std::plus()))
      .Case<arith::SubFOp>(reals(std::minus()))
      .Case<arith::MulFOp>(reals(std::multiplies()))
      .Case<arith::DivFOp>(reals(std::divides()))
      .Case<arith::RemFOp>(reals([](double x, double y) { return std::fmod(x, y); }))
      .Case<math::PowFOp>(reals([](double x, double y) { return std::pow(x, y); }))
      .Case<arith::NegFOp>(real([](double x) { return -x; }))
      .Case<math::RsqrtOp>(real([](double x) { return 1 / std::sqrt(x); }))
      .Case<math::AbsFOp>(real(::fabs))
      .Case<math::ExpOp>(real(::exp))
      .Case<math::Exp2Op>(real(::exp2))
      .Case<math::LogOp>(real(::log))
      .Case<math::Log2Op>(real(::log2))
      .Case<math::SqrtOp>(real(::sqrt))
      .Case<math::TanhOp>(real(::tanh))
      .Case<math::ErfOp>(real(::erf))
      .Case<math::SinOp>(real(::sin))
      .Case<math::CosOp>(real(::cos))
      .Case<math::FloorOp>(real(::floor))
      .Case<math::RoundOp>(real(::round))
      .Case<math::RoundEvenOp>(real(::nearbyint))
      .Case([&](arith::CmpFOp op) { return comparison(in, op.getPredicate()); })
      .Case([&](math::FmaOp) {
        return in.on_codes([](In o) {
          const double x = number_of(o.type, o.a), y = number_of(o.type, o.b), z = number_of(o.type, o.c);
          return encode_value(
              o.type, o.type == f64 ? std::fma(x, y, z)
                                    : std::fmaf(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)));
        });
      })
      .Case([&](tile::ConvertOp op) {
        auto type_of = [&](Type type) {
          return op.getIsUnsigned() ? frontend::unsigned_type(tile::dtype_of(type)) : tile::dtype_of(type);
        };
        return in.on_codes([from = type_of(op.getValue().getType()), to = type_of(op.getType())](In o) {
          return converted(from, to, o.a);
        });
      })
      .Default([](Operation*) { return Step(); });
}

}  // namespace

Step arithmetic_step(Machine& machine, Operation* op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !tile::is_scalar(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), tile::is_scalar)) {
    return {};
  }
  const Operands operands(machine, op);
  const Step step = integer_step(operands);
  return step ? step : real_step(operands);
}

}  // namespace kiln::reference
