// The prelude's text, cut into the pieces that a kernel may or may not need.
//
// In the files of cuda/, a piece runs from one of these lines to the next:
//
//     // @provides NAME [if CONDITION...]     wanted when the kernel or another wanted piece uses NAME
//     // @always [if CONDITION...]
//
// A condition is `from80`, `before90`, `fast`, `precise`, or types such as `i8|u8`, one of which the kernel itself must
// name. Pieces are printed in the order of the files. Those of cuda/hardware/ are hidden from the emulator.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace kiln::compiler {

struct Piece {
  std::string_view text;
  bool hardware = false;
  int from_version = 0, before_version = std::numeric_limits<int>::max();
  std::optional<bool> precise;
  std::vector<std::vector<int>> types;  // names: one of each list must be in the kernel
  std::vector<int> uses;                // names
};

struct Pieces {
  std::vector<Piece> all;
  std::unordered_map<std::string_view, int> names;  // numbers for the names provided and the types in conditions
  std::vector<std::vector<std::size_t>> providers;  // for each name
  std::vector<std::size_t> always;
};

const Pieces& prelude_pieces();

/// Visits each identifier of C++ text, leaving out comments and literals.
void for_each_identifier(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace kiln::compiler
