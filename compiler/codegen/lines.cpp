#include "compiler/codegen/lines.h"

#include <string_view>

namespace kiln::compiler {
namespace {

constexpr std::size_t none = std::string::npos;

// The space at which to break: the last that fits, among those after a comma or an operator in the fewest brackets.
std::size_t break_in_code(std::string_view text, std::size_t start) {
  std::size_t best = none;
  int depth = 0, best_depth = 0;
  for (std::size_t at = start; at < page_width; ++at) {
    const char letter = text[at], before = text[at - 1];
    if (letter == '"' || letter == '\'' || letter == '/') break;  // what follows may be a literal or a comment
    const bool is_bracket = before != ' ' && before != letter;    // if it is `<` or `>`
    if (letter == '(' || letter == '[' || (letter == '<' && is_bracket)) ++depth;
    if (letter == ')' || letter == ']' || (letter == '>' && is_bracket)) --depth;
    const bool follows_operator = text[at - 2] == before || text[at - 2] == ' ';
    const bool suits = before == ',' || (follows_operator && std::string_view("&|+?:").find(before) != none);
    if (letter != ' ' || !suits || at < page_width / 2 || (best != none && depth > best_depth)) continue;
    best = at;
    best_depth = depth;
  }
  return best;
}

void add_broken(Line line, std::vector<Line>& lines) {
  const std::size_t indent = line.text.find_first_not_of(' ');
  const bool is_comment = indent != none && line.text.compare(indent, 2, "//") == 0;
  const std::string lead = std::string(indent == none ? 0 : indent, ' ') + (is_comment ? "// " : "    ");
  while (line.text.size() > page_width) {
    const std::size_t at = is_comment ? line.text.rfind(' ', page_width) : break_in_code(line.text, indent + 2);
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
