// Integers that the host computes from a call's dims and scalars, with what is known of them beforehand.
#pragma once

#include <map>
#include <vector>

#include "runtime/launch/expr.h"

namespace kiln::compiler {

/// Each term is kept once, and is named by its number.
class HostTerms {
 public:
  using Op = runtime::Expr::Op;
  /// What a term may be in any call. Doubles never overflow, and are exact near the limits of `i32`.
  struct Span {
    double low, high;
  };

  int constant(std::int64_t value);
  /// A dim, a scalar or the SM count.
  int input(runtime::Expr expr, Span span);
  /// For sums, products, quotients by a positive term, `shr`, `min`, `max` and `less`.
  int apply(Op op, int a, int b);
  int select(int condition, int then, int otherwise);
  int plus(int a, std::int64_t more) { return apply(Op::add, a, constant(more)); }
  /// A term as another one plus a constant.
  std::pair<int, std::int64_t> offset_of(int term) const;
  Span span(int term) const { return terms_[term].span; }

  /// The steps that `term` needs, itself the last. They refer to each other by `Op::earlier`.
  std::vector<runtime::Expr> steps_to(int term) const;

 private:
  struct Term {
    runtime::Expr leaf;  // only its op counts if there are operands
    std::vector<int> operands;
    Span span;
  };

  int add(Op op, std::vector<int> operands, Span span);
  bool is_constant(int term) const { return terms_[term].leaf.op == Op::constant; }

  std::vector<Term> terms_;
  std::map<std::int64_t, int> constants_;
  std::map<std::pair<Op, std::vector<int>>, int> known_;
};

}  // namespace kiln::compiler
