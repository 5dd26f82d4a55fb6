#include "gemm/configurations.h"

#include <algorithm>
#include <utility>

#include "gemm/tiles.h"

namespace kiln::ops {
namespace {

// An entry whose sample is a little larger than one tile.
Description describe(const GemmProblem& problem, const GemmChoice& choice, int alignment = 16) {
  const int whole = 128 / bit_width(problem.a),
            extra = alignment == 16 ? whole : 3 * std::max(8 / bit_width(problem.a), 1);
  const std::int64_t m = choice.tile.m + extra, n = choice.tile.n + std::max(extra, alignment == 16 ? 8 : 0);
  const std::int64_t k = (choice.splits + 1) * choice.tile.k + extra;
  const auto operand = [&](const char* name, DType type, std::int64_t rows, std::int64_t columns, bool along_columns) {
    const bool batched = problem.batch > 1;
    return OperandSpec{.name = name,
                       .type = type,
                       .sample = batched ? Sizes{problem.batch, rows, columns} : Sizes{rows, columns},
                       .unit_axis = int{batched} + int{along_columns},
                       .alignment = std::max(alignment, bit_width(type) / 8)};
  };
  Description entry = {{operand("a", problem.a, m, k, problem.a_along_k),
                        operand("b", problem.a, k, n, !problem.b_along_k), operand("out", problem.out, m, n, true)},
                       {},
                       choice.settings().params()};
  entry.operands.back().role = OperandSpec::Role::output;
  if (problem.tf32) entry.keywords.set({"tf32", true});
  return entry;
}

}  // namespace

std::vector<Description> gemm_configurations(const Machine& machine) {
  std::vector<Description> entries;
  const auto candidates = [&](DType in, DType out, bool tf32 = false, int m = 4096) {
    const GemmProblem problem = {.m = m, .n = 4096, .a = in, .out = out, .tf32 = tf32};
    return std::pair(problem, gemm_candidates(machine, problem));
  };

  // Every tile for the 16-bit types, and the largest for each other type.
  for (const auto& [problem, choices] : {candidates(f16, f16), candidates(f16, f16, false, 1), candidates(bf16, bf16),
                                         candidates(bf16, bf16, false, 1)}) {
    for (const GemmChoice& choice : choices) entries.push_back(describe(problem, choice));
  }
  for (const auto& [problem, choices] :
       {candidates(f32, f32), candidates(f32, f32, true), candidates(f64, f64), candidates(e4m3, bf16),
        candidates(e5m2, bf16), candidates(i8, i32), candidates(i4, i32)}) {
    entries.push_back(describe(problem, choices.front()));
  }

  // The other forms.
  const auto [plain, choices] = candidates(f16, f16);
  const GemmChoice small = choices.back(), narrow = candidates(f16, f16, false, 1).second.front();
  for (const auto& [a_along_k, b_along_k] : {std::pair(true, false), {false, true}, {false, false}})
    entries.push_back(describe({.a_along_k = a_along_k, .b_along_k = b_along_k}, choices.front()));
  for (const int alignment : {2, 4, 8}) entries.push_back(describe(plain, small, alignment));
  entries.push_back(describe(plain, {narrow.tile, narrow.stages, narrow.swapped, 3}));
  entries.push_back(describe(plain, {small.tile, small.stages, small.swapped, 3}));
  entries.push_back(describe({.batch = 3}, small));
  Description& biased = entries.emplace_back(describe(plain, choices.front()));
  biased.operands.push_back(
      {.name = "bias", .type = f16, .sample = {biased.operands.back().sample[1]}, .alignment = 2});
  return entries;
}

}  // namespace kiln::ops
