#include "compiler/codegen/lines.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <tuple>

namespace kiln::compiler {
namespace {

constexpr std::size_t none = std::string::npos;

// How loosely the word that ends a text holds what follows it: 0 for a comma. Nothing if no line should end there.
std::optional<std::ptrdiff_t> hold_of(std::string_view text) {
  static constexpr std::array<std::string_view, 10> words = {",",  " :", " ?", " ||", " &&",
                                                             " |", " ^", " &", " +",  " ="};
  const auto* word = std::ranges::find_if(words, [&](std::string_view one) { return text.ends_with(one); });
  return word == words.end() ? std::nullopt : std::optional(word - words.begin());
}

// The space at which to break: in the fewest brackets, after the loosest operator, and the last that fits.
std::size_t break_in_code(std::string_view text, std::size_t indent) {
  std::size_t best = none;
  std::pair<int, std::ptrdiff_t> best_rank;
  int depth = 0;
  for (std::size_t at = indent + 2; at < page_width; ++at) {
    const char letter = text[at], before = text[at - 1];
    if (letter == '"' || letter == '\'' || letter == '/') break;  // what follows may be a literal or a comment
    const bool is_bracket = before != ' ' && before != letter;    // if it is `<` or `>`
    if (letter == '(' || letter == '[' || (letter == '<' && is_bracket)) ++depth;
    if (letter == ')' || letter == ']' || (letter == '>' && is_bracket)) --depth;
    const auto hold = letter == ' ' ? hold_of(text.substr(0, at)) : std::nullopt;
    // A line may be left short only if the rest then fits on one.
    if (!hold || (at < page_width / 2 && indent + 3 + text.size() - at > page_width)) continue;
    if (const std::pair rank(depth, *hold); best == none || rank <= best_rank)
      std::tie(best, best_rank) = std::pair(at, rank);
  }
  return best;
}

void add_broken(Line line, std::vector<Line>& lines) {
  const std::size_t indent = line.text.find_first_not_of(' ');
  const bool is_comment = indent != none && line.text.compare(indent, 2, "//") == 0;
  std::string lead = std::string(indent == none ? 0 : indent, ' ') + (is_comment ? "// " : "    ");
  if (is_comment && line.text.starts_with(lead + " ")) lead += "    ";  // an entry of a list
  while (line.text.size() > page_width) {
    const std::size_t at = is_comment ? line.text.rfind(' ', page_width) : break_in_code(line.text, indent);
    if (at == none || at <= lead.size()) break;
    lines.push_back({line.text.substr(0, at), line.where});
    line = {lead + line.text.substr(at + 1), line.where};
  }
  lines.push_back(std::move(line));
}

}  // namespace

std::vector<Line> fit_to_page(const std::vector<Line>& lines) {
  std::vector<Line> fitted;
  for (const Line& line : lines) {
    Line* last = fitted.empty() ? nullptr : &fitted.back();
    const std::size_t end = line.type_end;
    if (end > 0 && last != nullptr && last->type_end == end && last->where == line.where &&
        last->text.compare(0, end, line.text, 0, end) == 0 && last->text.size() + line.text.size() - end < page_width) {
      last->text.replace(last->text.size() - 1, 1, ", " + line.text.substr(end));
    } else {
      add_broken(line, fitted);
    }
  }
  return fitted;
}

}  // namespace kiln::compiler
