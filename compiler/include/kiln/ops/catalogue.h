// The kernel configurations behind the operators, each describing the operands that it takes.
#pragma once

#include <kiln/ops/by_name.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::ops {

/// What one configuration demands of one operand.
struct OperandSpec {
  enum class Role : std::uint8_t { input, output, scales, sparse_values, sparse_meta, group_ends };

  /// How an operand's elements are scaled.
  struct Scaling {
    std::string mode;
    DType type = f32;
    bool swizzled = false;
  };

  std::string name;
  DType type = f32;
  /// The extents in one small call that the configuration supports. Other extents work too, at this rank.
  Sizes sample;
  Role role = Role::input;
  /// The axis whose stride is 1, as in `OperandFacts`.
  int unit_axis = OperandFacts::last_axis;
  /// A power of two up to 16 that divides the address and, in bytes, every other stride.
  int alignment = 16;
  std::optional<Scaling> scaling;
  /// Whether it is a list. The first axis of `sample` then counts the members, and `unit_axis` counts that axis too.
  bool is_list = false;

  /// The demands on the layout. Rows must be whole if those of `sample` are and the alignment is 16.
  OperandFacts facts() const;
};

/// One way to run an operator.
struct Description {
  std::vector<OperandSpec> operands;
  /// The options of the sample call, such as `mode`.
  Params keywords;
  /// The choices, as `CallOptions::params` takes them.
  Params params;
};

}  // namespace kiln::ops
