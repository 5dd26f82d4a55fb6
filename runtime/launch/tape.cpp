// Flattens expressions, and inverts the extents that determine dims.
#include "runtime/launch/tape.h"

#include <fmt/format.h>

#include <array>
#include <string_view>
#include <utility>

#include "runtime/launch/rules.h"

namespace kiln::runtime {

using Op = Expr::Op;

Tape::Tape(const Signature& signature) : dims_(signature.dims.size()), inputs_(split_slot + kiln_split_fields) {
  for (const Argument& argument : signature.arguments) {
    if (rank_of(argument) > Sizes::max_rank) {
      throw Error(argument.where, fmt::format("'{}' has more than {} axes", argument.name, Sizes::max_rank),
                  "merge some of them");
    }
    arguments_.push_back({inputs_, rank_of(argument)});
    inputs_ += 1 + 2 * rank_of(argument);
  }

  // A dim that stands alone is the surest, and one under a division, which could have rounded, the least.
  const auto solve_one = [&](bool alone, bool may_round) {
    for (int index = 0; index < static_cast<int>(arguments_.size()); ++index) {
      const Argument& argument = signature.arguments[index];
      for (int axis = 0; !is_workspace(argument) && axis < rank_of(argument); ++axis) {
        const Expr& expr = argument.extents[axis];
        if ((alone && expr.op != Op::dim) || unknowns(expr) != 1) continue;
        if (solve(expr, extent(index, axis), index, may_round)) return true;
      }
    }
    return false;
  };
  while (solve_one(true, false) || solve_one(false, false) || solve_one(false, true)) {
  }
  for (std::size_t index = 0; index < dims_.size(); ++index) {
    if (dims_[index].slot >= 0) continue;
    const Dim& dim = signature.dims[index];
    throw Error(dim.where, fmt::format("no argument's shape determines the dim '{}'", dim.name),
                "use it as an extent of an input or output, or declare it with scalar()");
  }
}

int Tape::unknowns(const Expr& expr) const {
  int count = expr.op == Op::dim && dims_.at(expr.value).slot < 0 ? 1 : 0;
  for (const Expr& operand : expr.operands) count += unknowns(operand);
  return count;
}

bool Tape::solve(const Expr& expr, int slot, int argument, bool may_round) {
  if (expr.op == Op::dim) {
    dims_[expr.value] = {slot, argument};
    return true;
  }
  if (expr.operands.size() != 2) return false;
  const bool left = unknowns(expr.operands[0]) > 0;
  const auto known = [&] { return add(expr.operands[left ? 1 : 0]); };
  const auto then = [&](int value) { return solve(expr.operands[left ? 0 : 1], value, argument, may_round); };
  switch (expr.op) {
    case Op::add: return then(push(Op::sub, slot, known()));
    case Op::sub: return then(left ? push(Op::add, slot, known()) : push(Op::sub, known(), slot));
    case Op::mul: return then(push(Op::select, known(), push(Op::div, slot, known()), constant(0)));
    case Op::shl: return left && then(push(Op::shr, slot, known()));
    case Op::div:
    case Op::floor_div:
    case Op::ceil_div: return may_round && left && then(push(Op::mul, slot, known()));
    case Op::shr: return may_round && left && then(push(Op::shl, slot, known()));
    default: return false;
  }
}

int Tape::push(const Step& step) {
  const auto [at, added] = slots_.try_emplace(step, size());
  if (added) steps_.push_back(step);
  return at->second;
}

int Tape::add(const Expr& expr) {
  const int index = static_cast<int>(expr.value);
  switch (expr.op) {
    case Op::constant: return constant(expr.value);
    case Op::dim: return dims_.at(index).slot;
    case Op::scalar: return arguments_.at(index).slot;
    case Op::stride: return stride(index, expr.axis);
    case Op::sm_count: return sm_count_slot;
    case Op::split: return split_slot + index;
    case Op::earlier: return earlier_.at(index);
    default: break;
  }
  const std::vector<int> operands = add(expr.operands);
  return push(expr.op, operands.at(0), operands.at(1), expr.op == Op::select ? operands.at(2) : 0);
}

std::vector<int> Tape::add(const std::vector<Expr>& exprs) {
  std::vector<int> slots;
  slots.reserve(exprs.size());
  for (const Expr& expr : exprs) slots.push_back(add(expr));
  return slots;
}

int Tape::add_steps(const std::vector<Expr>& steps) {
  for (const Expr& step : steps) earlier_.push_back(add(step));
  return steps.empty() ? constant(1) : std::exchange(earlier_, {}).back();
}

void Tape::run(std::int64_t* slots, int first) const {
  for (int slot = first, end = size(); slot < end; ++slot) {
    const auto [op, a, b, c, value] = step(slot);
    if (op == Op::constant) {
      slots[slot] = value;
    } else {
      slots[slot] = op == Op::select ? kiln_select(slots[a], slots[b], slots[c])
                                     : kiln_apply(static_cast<int>(op), slots[a], slots[b]);
    }
  }
}

std::string_view spelling(Op op) {
  constexpr std::array<std::string_view, 19> names = {"+",   "-",   "*",  "/",  "%",     "floor_div", "ceil_div",
                                                      "min", "max", "<<", ">>", "&",     "|",         "^",
                                                      "<",   "<=",  "==", "!=", "select"};
  return names.at(static_cast<int>(op) - static_cast<int>(Op::add));
}

std::string expr_text(const Expr& expr, const Signature& signature) {
  switch (expr.op) {
    case Op::constant: return std::to_string(expr.value);
    case Op::dim: return signature.dims.at(expr.value).name;
    case Op::scalar: return signature.arguments.at(expr.value).name;
    case Op::stride: return fmt::format("stride({}, {})", signature.arguments.at(expr.value).name, expr.axis);
    case Op::sm_count: return "sm_count()";
    case Op::split: return std::array{"whole_blocks", "split_blocks", "splits", "long_part"}.at(expr.value);
    default: break;
  }
  const auto infix = [&](const Expr& part) { return !part.operands.empty() && spelling(part.op).size() < 3; };
  std::vector<std::string> parts;
  for (const Expr& operand : expr.operands) {
    const std::string text = expr_text(operand, signature);
    parts.push_back(infix(expr) && infix(operand) ? "(" + text + ")" : text);
  }
  if (infix(expr)) return fmt::format("{} {} {}", parts.at(0), spelling(expr.op), parts.at(1));
  return fmt::format("{}({})", spelling(expr.op), fmt::join(parts, ", "));
}

std::string type_text(const Argument& argument, const Signature& signature) {
  if (argument.kind == Argument::Kind::scalar) return std::string(dtype_name(argument.type));
  std::vector<std::string> extents;
  extents.reserve(argument.extents.size());
  for (const Expr& extent : argument.extents) extents.push_back(expr_text(extent, signature));
  return fmt::format("{} ({})", dtype_name(argument.type), fmt::join(extents, ", "));
}

}  // namespace kiln::runtime
