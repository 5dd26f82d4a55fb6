// Integer expressions that the host evaluates at each launch.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace kiln::runtime {

/// A tree over 64-bit integers. Comparisons give 0 or 1.
struct Expr {
  enum class Op : std::uint8_t {
    // Leaves.
    constant,  // `value`
    dim,       // dim number `value`
    scalar,    // the integer or boolean argument number `value`
    stride,    // of argument number `value` along `axis`, in elements
    sm_count,
    // Two operands. `div` and `rem` truncate; `shr` keeps the sign.
    add,
    sub,
    mul,
    div,
    rem,
    floor_div,
    ceil_div,
    min,
    max,
    shl,
    shr,
    bit_and,
    bit_or,
    bit_xor,
    less,
    less_equal,
    equal,
    not_equal,
    // Condition, then, otherwise.
    select,
    // In a list of steps, the result of step number `value`.
    earlier,
    // A leaf: field number `value` of the call's split, as splitting.inc lists them. It is found after the grid, so
    // in a signature it can only be a whole extent of a workspace.
    split,
  };

  Op op = Op::constant;
  std::int64_t value = 0;
  int axis = 0;
  std::vector<Expr> operands;

  static Expr constant(std::int64_t value) { return {Op::constant, value, 0, {}}; }
  static Expr binary(Op op, Expr left, Expr right) { return {op, 0, 0, {std::move(left), std::move(right)}}; }

  bool operator==(const Expr&) const = default;
};

}  // namespace kiln::runtime
