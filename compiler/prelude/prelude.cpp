#include "compiler/prelude/prelude.h"

#include <algorithm>
#include <vector>

#include "compiler/prelude/matrix_calls.h"
#include "compiler/prelude/pieces.h"

namespace kiln::compiler {
namespace {

// Which pieces a kernel needs, directly or through other pieces.
class Selection {
 public:
  Selection(std::string_view kernel_text, std::string_view matrix_text, int version, bool precise)
      : version_(version), precise_(precise) {
    for (const std::string_view text : {kernel_text, matrix_text}) {
      for_each_identifier(text, [&](std::string_view name) {
        const auto found = pieces_.names.find(name);
        if (found != pieces_.names.end()) in_kernel_[found->second] = true;
      });
    }
    for (const std::size_t piece : pieces_.always) want(piece);
    for (std::size_t name = 0; name < in_kernel_.size(); ++name) {
      if (in_kernel_[name]) want_providers(name);
    }
  }

  std::string text() const {
    std::string text;
    bool hidden = false;
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      if (!wanted_[i]) continue;
      const Piece& piece = pieces_.all[i];
      if (piece.hardware != hidden) text += hidden ? hardware_end : hardware_start;
      hidden = piece.hardware;
      text.append(piece.text).append("\n");
    }
    if (hidden) text += hardware_end;
    return text;
  }

 private:
  static constexpr std::string_view hardware_start =
      "#ifndef KILN_EMULATOR  // The hardware's instructions. The emulator brings its own.\n\n";
  static constexpr std::string_view hardware_end = "#endif  // KILN_EMULATOR\n\n";

  bool applies(const Piece& piece) const {
    const auto named = [&](const std::vector<int>& choices) {
      return std::ranges::any_of(choices, [&](int name) { return in_kernel_[name]; });
    };
    return version_ >= piece.from_version && version_ < piece.before_version &&
           piece.precise.value_or(precise_) == precise_ && std::ranges::all_of(piece.types, named);
  }

  void want(std::size_t index) {
    if (wanted_[index] || !applies(pieces_.all[index])) return;
    wanted_[index] = true;
    for (const int name : pieces_.all[index].uses) want_providers(name);
  }

  void want_providers(std::size_t name) {
    if (visited_[name]) return;
    visited_[name] = true;
    for (const std::size_t piece : pieces_.providers[name]) want(piece);
  }

  const Pieces& pieces_ = prelude_pieces();
  int version_;
  bool precise_;
  std::vector<bool> in_kernel_ = std::vector<bool>(pieces_.names.size());
  std::vector<bool> visited_ = in_kernel_;
  std::vector<bool> wanted_ = std::vector<bool>(pieces_.all.size());
};

}  // namespace

std::string prelude_for(std::string_view kernel_text, std::span<const MatrixCall> calls, int version, bool precise) {
  std::string matrix_text;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    if (std::find(calls.begin(), call, *call) == call) matrix_text += matrix_function(*call) + "\n";
  }
  return Selection(kernel_text, matrix_text, version, precise).text() + matrix_text;
}

}  // namespace kiln::compiler
