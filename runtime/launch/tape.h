// Expressions flattened into straight-line steps over one array of integers, each computed once.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/launch/signature.h"

namespace kiln::runtime {

/// The array starts with the inputs: the SM count, the split, then each argument. A scalar takes one slot for its bits,
/// and any other argument takes the form that `rules.inc` describes. Each step fills one more slot.
class Tape {
 public:
  struct Step {
    Expr::Op op;
    int a, b, c;         // slots
    std::int64_t value;  // of a constant

    auto operator<=>(const Step&) const = default;
  };
  static constexpr int sm_count_slot = 0, split_slot = 1;

  /// Adds the steps that find each dim from the arguments' shapes. Throws `Error` for one that they do not determine.
  explicit Tape(const Signature& signature);

  int argument(int index) const { return arguments_[index].slot; }
  int extent(int index, int axis) const { return argument(index) + 1 + axis; }
  int stride(int index, int axis) const { return extent(index, axis) + arguments_[index].rank; }
  int dim(int index) const { return dims_[index].slot; }
  /// The argument whose shape gave a dim.
  int source_of_dim(int index) const { return dims_[index].argument; }

  /// The slot that will hold the value of `expr`.
  int add(const Expr& expr);
  std::vector<int> add(const std::vector<Expr>& exprs);
  /// The slot of the last of some steps, which refer to each other. Without any it holds 1.
  int add_steps(const std::vector<Expr>& steps);

  int inputs() const { return inputs_; }
  int size() const { return inputs_ + static_cast<int>(steps_.size()); }
  const Step& step(int slot) const { return steps_[slot - inputs_]; }
  /// Fills the slots from `first` on.
  void run(std::int64_t* slots, int first) const;

 private:
  struct Place {
    int slot, rank;
  };
  struct Found {
    int slot = -1, argument = -1;
  };

  int push(const Step& step);
  int push(Expr::Op op, int a, int b, int c = 0) { return push({op, a, b, c, 0}); }
  int constant(std::int64_t value) { return push({Expr::Op::constant, 0, 0, 0, value}); }
  int unknowns(const Expr& expr) const;
  /// Finds the one unknown dim of `expr`, given the slot that holds its value.
  bool solve(const Expr& expr, int slot, int argument, bool may_round);

  std::vector<Place> arguments_;
  std::vector<Found> dims_;
  int inputs_;
  std::vector<Step> steps_;
  std::map<Step, int> slots_;
  std::vector<int> earlier_;  // the slots of the steps that are being added
};

inline bool is_workspace(const Argument& argument) {
  return argument.kind == Argument::Kind::workspace || argument.kind == Argument::Kind::zeroed_workspace;
}
/// Whether it lies in the device's memory. Workspaces do.
inline bool is_tensor(const Argument& argument) {
  return argument.kind != Argument::Kind::scalar && argument.kind != Argument::Kind::table;
}
inline bool is_written(const Argument& argument) {
  return argument.kind == Argument::Kind::output || argument.kind == Argument::Kind::inout;
}
inline int rank_of(const Argument& argument) { return static_cast<int>(argument.extents.size()); }

/// Of one that has operands, such as "+" or "ceil_div".
std::string_view spelling(Expr::Op op);
/// As an author would write it, such as "K / 2".
std::string expr_text(const Expr& expr, const Signature& signature);
/// Such as "f16 (M, K / 2)".
std::string type_text(const Argument& argument, const Signature& signature);

}  // namespace kiln::runtime
