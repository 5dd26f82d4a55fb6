// Turns integer arithmetic on dims and scalar arguments into expressions for the host.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "compiler/frontend/limits.h"
#include "compiler/frontend/signature.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Expr;
using Kind = Expr::Op;

namespace {

template <class... Ops>
std::int64_t count_before(Operation* op) {
  return std::count_if(op->getBlock()->begin(), op->getIterator(), [](Operation& other) { return isa<Ops...>(other); });
}

Expr low_bits(Expr value, unsigned width) {
  return Expr::binary(Kind::bit_and, std::move(value), Expr::constant((std::int64_t{1} << width) - 1));
}

// The low bits of `value` with their sign extended.
Expr wrapped(Expr value, unsigned width) {
  if (width == 64) return value;
  if (width == 1) return low_bits(std::move(value), 1);
  const Expr half = Expr::constant(std::int64_t{1} << (width - 1));
  return Expr::binary(Kind::sub, Expr::binary(Kind::bit_xor, low_bits(std::move(value), width), half), half);
}

class Translator {
 public:
  std::optional<Expr> run(Value value) {
    Expr result = translate(value);
    return failed_ ? std::nullopt : std::optional(std::move(result));
  }

 private:
  Expr give_up() {
    failed_ = true;
    return {};
  }

  Expr without_sign(Value value) {
    const unsigned width = value.getType().getIntOrFloatBitWidth();
    return width == 64 ? give_up() : low_bits(translate(value), width);
  }

  Expr binary(Kind kind, Value left, Value right, bool is_unsigned = false) {
    Expr first = is_unsigned ? without_sign(left) : translate(left);
    return Expr::binary(kind, std::move(first), is_unsigned ? without_sign(right) : translate(right));
  }

  Expr compare(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    const arith::CmpIPredicate predicate = op.getPredicate();
    if (predicate == eq || predicate == ne) {
      return binary(predicate == eq ? Kind::equal : Kind::not_equal, op.getLhs(), op.getRhs());
    }
    const bool swapped = llvm::is_contained({sgt, sge, ugt, uge}, predicate), is_unsigned = predicate >= ult;
    if (!is_unsigned && op.getLhs().getType().isInteger(1)) return give_up();
    return binary(llvm::is_contained({slt, sgt, ult, ugt}, predicate) ? Kind::less : Kind::less_equal,
                  op->getOperand(swapped ? 1 : 0), op->getOperand(swapped ? 0 : 1), is_unsigned);
  }

  Expr extent(Value tensor, int axis) {
    if (auto argument = tensor.getDefiningOp<tile::TensorOp>()) return translate(argument.getExtents()[axis]);
    auto view = tensor.getDefiningOp<tile::ViewOp>();
    if (!view || --budget_ < 0) return give_up();
    int source_axis = 0, bound = 0;
    while (view.getKinds()[source_axis] == 1 || axis-- > 0) bound += view.getKinds()[source_axis++];
    Expr parent = extent(view.getSource(), source_axis);
    if (view.getKinds()[source_axis] == 0) return parent;
    Expr rest = Expr::binary(Kind::sub, std::move(parent), translate(view.getBounds()[bound]));
    return Expr::binary(Kind::max, Expr::constant(0),
                        Expr::binary(Kind::min, translate(view.getBounds()[bound + 1]), std::move(rest)));
  }

  Expr translate(Value value) {
    Operation* op = value.getDefiningOp();
    if (failed_ || !op || !value.getType().isInteger() || --budget_ < 0) return give_up();
    const unsigned width = value.getType().getIntOrFloatBitWidth();
    auto plain = [&](Kind kind) {
      return [=, this](auto) { return binary(kind, op->getOperand(0), op->getOperand(1)); };
    };
    auto wrapping = [&](Kind kind) {
      return [=, this](auto typed) {
        return wrapped(binary(kind, op->getOperand(0), op->getOperand(1)), typed.hasNoSignedWrap() ? 64 : width);
      };
    };
    auto natural = [&](Kind kind) {
      return [=, this](auto) { return wrapped(binary(kind, op->getOperand(0), op->getOperand(1), true), width); };
    };
    return TypeSwitch<Operation*, Expr>(op)
        .Case([&](arith::ConstantOp constant) {
          const APInt bits = cast<IntegerAttr>(constant.getValue()).getValue();
          return Expr::constant(width == 1 ? bits.getBoolValue() : bits.getSExtValue());
        })
        .Case([&](tile::DimOp) { return Expr{Kind::dim, count_before<tile::DimOp>(op)}; })
        .Case([&](tile::ScalarOp scalar) {
          return wrapped({Kind::scalar, count_before<tile::ScalarOp, tile::TensorOp>(op)},
                         scalar.getIsUnsigned() ? width : 64);
        })
        .Case([&](tile::SmCountOp) { return Expr{Kind::sm_count}; })
        .Case([&](tile::MultipleOp promise) { return translate(promise.getValue()); })
        .Case([&](tile::ExtentOp size) { return extent(size.getSource(), static_cast<int>(size.getAxis())); })
        .Case<arith::AddIOp>(wrapping(Kind::add))
        .Case<arith::SubIOp>(wrapping(Kind::sub))
        .Case<arith::MulIOp>(wrapping(Kind::mul))
        .Case<arith::ShLIOp>(wrapping(Kind::shl))
        .Case<arith::DivSIOp>(plain(Kind::div))
        .Case<arith::RemSIOp>(plain(Kind::rem))
        .Case<arith::FloorDivSIOp>(plain(Kind::floor_div))
        .Case<arith::CeilDivSIOp>(plain(Kind::ceil_div))
        .Case<arith::MinSIOp>(plain(Kind::min))
        .Case<arith::MaxSIOp>(plain(Kind::max))
        .Case<arith::ShRSIOp>(plain(Kind::shr))
        .Case<arith::AndIOp>(plain(Kind::bit_and))
        .Case<arith::OrIOp>(plain(Kind::bit_or))
        .Case<arith::XOrIOp>(plain(Kind::bit_xor))
        .Case<arith::DivUIOp>(natural(Kind::div))
        .Case<arith::RemUIOp>(natural(Kind::rem))
        .Case<arith::MinUIOp>(natural(Kind::min))
        .Case<arith::MaxUIOp>(natural(Kind::max))
        .Case<arith::ShRUIOp>(natural(Kind::shr))
        .Case([&](arith::CmpIOp comparison) { return compare(comparison); })
        .Case([&](arith::ExtUIOp extension) { return without_sign(extension.getIn()); })
        .Case([&](arith::ExtSIOp extension) {
          return extension.getIn().getType().isInteger(1) ? give_up() : translate(extension.getIn());
        })
        .Case([&](arith::TruncIOp truncation) { return wrapped(translate(truncation.getIn()), width); })
        .Case([&](math::AbsIOp absolute) {
          Expr negated = Expr::binary(Kind::sub, Expr::constant(0), translate(absolute.getOperand()));
          return wrapped(Expr::binary(Kind::max, translate(absolute.getOperand()), std::move(negated)), width);
        })
        .Case([&](arith::SelectOp) {
          Expr choice{Kind::select};
          for (const Value operand : op->getOperands()) choice.operands.push_back(translate(operand));
          return choice;
        })
        .Default([&](Operation*) { return give_up(); });
  }

  int budget_ = frontend::most_host_operations;
  bool failed_ = false;
};

}  // namespace

std::optional<Expr> host_expression(Value value) { return Translator().run(value); }

}  // namespace kiln::compiler
