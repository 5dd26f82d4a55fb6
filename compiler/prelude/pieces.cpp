#include "compiler/prelude/pieces.h"

#include <algorithm>
#include <array>
#include <string>

#include "runtime/support/tokens.h"

namespace kiln::compiler {
namespace {

struct File {
  std::string_view name, text;
};

constexpr std::array files = std::to_array<File>({
#include "embedded/prelude.inc"
});

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

int number_for(Pieces& pieces, std::string_view name) {
  const auto [entry, added] = pieces.names.try_emplace(name, static_cast<int>(pieces.names.size()));
  if (added) pieces.providers.emplace_back();
  return entry->second;
}

void add_condition(Pieces& pieces, Piece& piece, std::string_view condition) {
  if (condition.starts_with("from")) {
    piece.from_version = std::stoi(std::string(condition.substr(4)));
  } else if (condition.starts_with("before")) {
    piece.before_version = std::stoi(std::string(condition.substr(6)));
  } else if (condition == "fast" || condition == "precise") {
    piece.precise = condition == "precise";
  } else {
    std::vector<int>& choices = piece.types.emplace_back();
    for (const std::string_view type : split(condition, '|')) choices.push_back(number_for(pieces, type));
  }
}

// `text` starts just after the @ of the piece's first line.
void add_piece(Pieces& pieces, std::string_view text, bool hardware) {
  const std::size_t line_end = text.find('\n');
  const std::vector<std::string_view> words = split(text.substr(0, line_end), ' ');
  Piece piece{.text = text.substr(line_end + 1), .hardware = hardware};
  const bool always = words[0] == "always";
  (always ? pieces.always : pieces.providers[number_for(pieces, words[1])]).push_back(pieces.all.size());
  for (std::size_t i = always ? 2 : 3; i < words.size(); ++i) add_condition(pieces, piece, words[i]);
  pieces.all.push_back(std::move(piece));
}

Pieces read_pieces() {
  constexpr std::string_view marker = "\n// @";
  Pieces pieces;
  for (const File& file : files) {
    for (std::size_t at = file.text.find(marker); at != std::string_view::npos;) {
      const std::size_t start = at + marker.size();
      at = file.text.find(marker, start);
      add_piece(pieces, file.text.substr(start, at - start), file.name.find("hardware/") != std::string_view::npos);
    }
  }
  for (Piece& piece : pieces.all) {
    for_each_identifier(piece.text, [&](std::string_view name) {
      const auto found = pieces.names.find(name);
      if (found != pieces.names.end()) piece.uses.push_back(found->second);
    });
  }
  return pieces;
}

}  // namespace

const Pieces& prelude_pieces() {
  static const Pieces pieces = read_pieces();
  return pieces;
}

void for_each_identifier(std::string_view text, const std::function<void(std::string_view)>& visit) {
  for (std::string_view token = runtime::take_token(text); !token.empty(); token = runtime::take_token(text)) {
    if (runtime::is_identifier(token)) visit(token);
  }
}

}  // namespace kiln::compiler
