#include "tools/fuzz/shrink.h"

#include <algorithm>
#include <set>

#include "tools/fuzz/trial.h"

namespace kiln::fuzz {

Program shrink(Program program, Choices choices, int sm_count, int trials,
               const std::function<bool(const Program&)>& fails) {
  auto text_of = [](const Program& some) { return describe_arguments(some) + some.source; };
  std::set<std::string> tried{text_of(program)};
  // Generating is cheap and a trial is not, so only new programs that are at least `gain` letters shorter are tried.
  std::size_t gain = 0;
  auto adopt = [&](const std::vector<int>& values) {
    if (trials <= 0) return false;
    Choices changed(values);
    Program smaller = generate(changed, sm_count);
    const std::string text = text_of(smaller);
    if (text.size() + gain > text_of(program).size() || !tried.insert(text).second) return false;
    --trials;
    if (!fails(smaller)) return false;
    program = std::move(smaller);
    choices = std::move(changed);
    return true;
  };

  auto drop_a_part = [&] {
    auto parts = choices.parts();
    std::ranges::sort(parts, {}, [](const auto& part) { return part.first - part.second; });
    return std::ranges::any_of(parts, [&](const auto& part) {
      // In a list of parts the next takes its place; a lone part is declined.
      std::vector<int> values = choices.made();
      const auto next =
          values.erase(values.begin() + std::ptrdiff_t(part.first), values.begin() + std::ptrdiff_t(part.second));
      if (adopt(values)) return true;
      values.insert(next, 0);
      return adopt(values);
    });
  };

  // Another answer may take fewer further choices, so it is also tried with the next few dropped.
  auto lower = [&](std::size_t place) {
    for (const std::size_t dropped : {0, 1, 2, 3, 4, 6}) {
      std::vector<int> values = choices.made();
      if (place + dropped >= values.size() || values[place] == 0) return;
      values[place] = 0;
      values.erase(values.begin() + std::ptrdiff_t(place + 1), values.begin() + std::ptrdiff_t(place + 1 + dropped));
      const int before = trials;
      if (adopt(values) || trials != before) return;
    }
  };

  for (const std::size_t least_gain : {400, 100, 20, 1, 0}) {
    gain = least_gain;
    while (drop_a_part()) {
    }
    for (std::size_t place = 0; place < choices.made().size(); ++place) lower(place);
  }
  return program;
}

}  // namespace kiln::fuzz
