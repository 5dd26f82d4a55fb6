#include "compiler/analysis/host_terms.h"

#include <algorithm>
#include <cmath>

#include "runtime/launch/rules.h"

namespace kiln::compiler {
namespace {

using runtime::Expr;
using Op = Expr::Op;

double estimate(Op op, double a, double b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return std::trunc(a / b);
    case Op::floor_div: return std::floor(a / b);
    case Op::ceil_div: return std::ceil(a / b);
    case Op::shr: return std::floor(a / std::exp2(b));
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    default: return a < b ? 1 : 0;
  }
}

}  // namespace

int HostTerms::constant(std::int64_t value) {
  const auto [found, is_new] = constants_.try_emplace(value, terms_.size());
  if (is_new) terms_.push_back({Expr::constant(value), {}, {static_cast<double>(value), static_cast<double>(value)}});
  return found->second;
}

int HostTerms::input(Expr expr, Span span) {
  terms_.push_back({std::move(expr), {}, span});
  return static_cast<int>(terms_.size()) - 1;
}

int HostTerms::add(Op op, std::vector<int> operands, Span span) {
  constexpr double beyond = 0x1p64;
  span = {std::clamp(span.low, -beyond, beyond), std::clamp(span.high, -beyond, beyond)};
  if (span.low == span.high && std::abs(span.low) < 0x1p52) return constant(static_cast<std::int64_t>(span.low));
  const auto [found, is_new] = known_.try_emplace({op, operands}, terms_.size());
  if (is_new) terms_.push_back({{op}, std::move(operands), span});
  return found->second;
}

int HostTerms::apply(Op op, int a, int b) {
  if (is_constant(a) && is_constant(b))
    return constant(runtime::kiln_apply(static_cast<int>(op), terms_[a].leaf.value, terms_[b].leaf.value));
  const Span x = span(a), y = span(b);
  if (op == Op::min || op == Op::max) {
    if (a == b || x.high <= y.low) return op == Op::min ? a : b;
    if (y.high <= x.low) return op == Op::min ? b : a;
  }
  if (op == Op::add && is_constant(a)) return apply(op, b, a);
  if (op == Op::add && is_constant(b)) {
    if (y.low == 0) return a;
    const auto [base, offset] = offset_of(a);
    if (base != a) return apply(op, base, apply(op, constant(offset), b));
  }
  // Each of these ops moves one way with each operand.
  const auto [low, high] = std::minmax({estimate(op, x.low, y.low), estimate(op, x.low, y.high),
                                        estimate(op, x.high, y.low), estimate(op, x.high, y.high)});
  return add(op, {a, b}, {low, high});
}

int HostTerms::select(int condition, int then, int otherwise) {
  if (is_constant(condition)) return span(condition).low != 0 ? then : otherwise;
  return add(Op::select, {condition, then, otherwise},
             {std::min(span(then).low, span(otherwise).low), std::max(span(then).high, span(otherwise).high)});
}

std::pair<int, std::int64_t> HostTerms::offset_of(int term) const {
  const Term& sum = terms_[term];
  if (sum.leaf.op != Op::add || sum.operands.empty() || !is_constant(sum.operands[1])) return {term, 0};
  return {sum.operands[0], terms_[sum.operands[1]].leaf.value};
}

std::vector<Expr> HostTerms::steps_to(int term) const {
  std::vector<bool> needed(term + 1);
  needed[term] = true;
  for (int at = term; at >= 0; --at) {
    for (const int operand : terms_[at].operands) needed[operand] = needed[operand] || needed[at];
  }
  std::vector<Expr> steps, names(term + 1);
  for (int at = 0; at <= term; ++at) {
    if (!needed[at]) continue;
    names[at] = terms_[at].leaf;
    if (is_constant(at) && at != term) continue;
    for (const int operand : terms_[at].operands) names[at].operands.push_back(names[operand]);
    steps.push_back(std::exchange(names[at], {Op::earlier, std::ssize(steps)}));
  }
  return steps;
}

}  // namespace kiln::compiler
