// Lines of printed source, and their fitting to the page.
#pragma once

#include <kiln/error.h>

#include <string>
#include <vector>

namespace kiln::compiler {

inline constexpr std::size_t page_width = 120;

struct Line {
  std::string text;
  SourceLine where;
  /// The length of the indentation and the type, if it declares a name that may share a line with others.
  std::size_t type_end = 0;
};

/// Joins neighbouring declarations of one type and one place, and breaks long lines between operands or words.
std::vector<Line> fit_to_page(const std::vector<Line>& lines);

}  // namespace kiln::compiler
