// Spares a call the search for its tiles, where an earlier one had the same problem.
#pragma once

#include <kiln/ops/define/launcher.h>

#include <cstdint>
#include <vector>

#include "common/choice.h"

namespace kiln::ops {

/// `search()`, or what it gave this thread lately for an equal `problem`, which has `m`, `n` and `k`. Each place that
/// calls this has a table of its own.
template <class Problem, class Search>
GemmChoice recent_choice(const Machine& machine, const Problem& problem, const Search& search) {
  struct Answer {
    Machine machine;
    Problem problem;
    GemmChoice choice;
  };
  constexpr int bits = 11;
  thread_local std::vector<Answer> recent(1 << bits);
  const std::uint64_t mixed = (problem.m * std::uint64_t{8191} + problem.n) * 131071 + problem.k;
  Answer& answer = recent[mixed * 0x9E3779B97F4A7C15 >> (64 - bits)];
  if (answer.problem != problem || answer.machine != machine) answer = {machine, problem, search()};
  return answer.choice;
}

}  // namespace kiln::ops
