// A generated program, with the arguments to run it on.
#pragma once

#include <kiln/kernel.h>
#include <kiln/schedule.h>

#include <string>
#include <vector>

#include "tools/fuzz/choices.h"

namespace kiln::fuzz {

/// No small integer is larger than this. Sums and products of them round in no order of evaluation.
inline constexpr int small = 4;

struct Argument {
  enum class Kind : std::uint8_t { input, inout, scalar, workspace, zeroed_workspace };
  enum class Content : std::uint8_t { small_integers, any_bits, metadata_of_fours, metadata_of_pairs };
  enum class Layout : std::uint8_t { padded, dense, offset, transposed, stepped };

  std::string name;
  Kind kind = Kind::input;
  DType type = i32;
  std::vector<int> extents;  // of a scalar, its value
  bool has_dims = false;     // or constant extents
  Content content = Content::small_integers;
  Layout layout = Layout::padded;
  bool by_address = false;  // for `tensor_at`: the call passes its address, and with `has_dims` its extents

  bool is_workspace() const { return kind >= Kind::workspace; }
};

struct Program {
  Kernel kernel;
  /// A file for kilnc that traces to the same kernel.
  std::string source;
  std::vector<Argument> arguments;
  bool precise = false;
  Schedule schedule;
};

/// A valid program in which nothing rounds in a way that a schedule could change.
Program generate(Choices& choices, int sm_count);

}  // namespace kiln::fuzz
