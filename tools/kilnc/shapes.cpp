// Finds the dims with the launcher's own solver, by posing each clue as the extent of an input.
#include "tools/kilnc/shapes.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/launch/tape.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

using runtime::Argument;
using runtime::Expr;

bool is_packed(const Argument& argument, int axis) {
  return bit_width(argument.type) == 4 && axis + 1 == runtime::rank_of(argument);
}

Expr dim(int index) { return {Expr::Op::dim, index}; }

/// A signature whose only inputs are equations. The solver prefers earlier ones, and takes divisions last.
struct Puzzle {
  Puzzle(runtime::Signature real, const Clues& clues) : signature(std::move(real)) {
    for (Argument& argument : signature.arguments) argument.kind = Argument::Kind::workspace;
    for (const auto& [index, shape] : clues.file_shapes) {
      const Argument argument = signature.arguments[index];
      for (int axis = 0; axis < runtime::rank_of(argument); ++axis) {
        const Expr& extent = argument.extents[axis];
        pose(is_packed(argument, axis) ? Expr::binary(Expr::Op::ceil_div, extent, Expr::constant(2)) : extent,
             shape[axis]);
      }
    }
    for (const auto& [index, value] : clues.dims) pose(dim(index), value);
    first_guess = static_cast<int>(signature.arguments.size());
    for (int index = 0; index < std::ssize(signature.dims); ++index) {
      pose(Expr::binary(Expr::Op::div, dim(index), Expr::constant(1)), 0);
    }
  }

  void pose(const Expr& extent, std::int64_t value) {
    values[static_cast<int>(signature.arguments.size())] = value;
    signature.arguments.push_back({.extents = {extent}});
  }

  runtime::Signature signature;
  std::map<int, std::int64_t> values;  // of each equation
  int first_guess = 0;                 // a dim that is found from here on was not determined
};

Sizes extents_of_file(const Argument& argument, const std::vector<std::int64_t>& shape, const Sizes& expected) {
  Sizes extents(shape);
  if (const int last = extents.size() - 1; last >= 0 && is_packed(argument, last)) {
    extents[last] = 2 * std::min(extents[last], INT64_MAX / 2);
    if (extents[last] > 0 && expected[last] == extents[last] - 1) --extents[last];
  }
  return extents;
}

}  // namespace

std::vector<Sizes> find_extents(const runtime::Signature& signature, const Clues& clues) {
  const Puzzle puzzle(signature, clues);
  runtime::Tape tape(puzzle.signature);
  std::vector<std::vector<int>> extent_slots;
  for (const Argument& argument : signature.arguments) extent_slots.push_back(tape.add(argument.extents));

  std::vector<std::int64_t> slots(tape.size());
  slots[runtime::Tape::sm_count_slot] = clues.sm_count;
  for (const auto& [index, bits] : clues.scalars) slots[tape.argument(index)] = static_cast<std::int64_t>(bits);
  for (const auto& [index, value] : puzzle.values) slots[tape.extent(index, 0)] = value;
  tape.run(slots.data(), tape.inputs());

  for (int index = 0; index < std::ssize(signature.dims); ++index) {
    const auto& [name, type, where] = signature.dims[index];
    if (tape.source_of_dim(index) >= puzzle.first_guess) {
      throw UsageError(fmt::format("no input's shape gives the dim {0}\n  help: add {0}=NUMBER", name));
    }
    if (const auto given = clues.dims.find(index);
        given != clues.dims.end() && given->second != slots[tape.dim(index)]) {
      throw Error(where, fmt::format("{0}={1} is given, but the inputs make {0} {2}", name, given->second,
                                     slots[tape.dim(index)]));
    }
  }

  std::vector<Sizes> all(signature.arguments.size());
  for (int index = 0; index < std::ssize(all); ++index) {
    const Argument& argument = signature.arguments[index];
    Sizes& extents = all[index];
    for (const int slot : extent_slots[index]) extents.push_back(slots[slot]);
    if (const auto file = clues.file_shapes.find(index); file != clues.file_shapes.end()) {
      extents = extents_of_file(argument, file->second, extents);
    } else if (runtime::is_written(argument) && std::ranges::any_of(extents, [](auto extent) { return extent < 0; })) {
      throw Error(argument.where, fmt::format("these sizes make an extent of {}, which is {}, negative or undefined",
                                              argument.name, runtime::type_text(argument, signature)));
    }
  }
  return all;
}

}  // namespace kiln::kilnc
