// Finds the nearest name by edit distance.
#include "runtime/support/suggest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace kiln {
namespace {

/// Insertions, deletions, changes and swaps of neighbours. Case is free.
std::size_t distance(std::string_view from, std::string_view to) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  std::vector<std::size_t> before(to.size() + 1), last = before, row = before;
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < from.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, last[j + 1] + 1, last[j] + !same(from[i], to[j])});
      if (i && j && same(from[i], to[j - 1]) && same(from[i - 1], to[j])) {
        row[j + 1] = std::min(row[j + 1], before[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "there are none";
  const auto nearest = std::ranges::min_element(known, {}, [&](const auto& name) { return distance(word, name); });
  if (3 * distance(word, *nearest) <= word.size()) return fmt::format("did you mean '{}'?", *nearest);
  return fmt::format("choose from {}", fmt::join(known, ", "));
}

}  // namespace kiln
