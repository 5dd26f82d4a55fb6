#include "gemm/tiles.h"

#include <algorithm>
#include <array>
#include <span>

#include "common/recent.h"
#include "gemm/few_rows.h"
#include "gemm/menu.h"

namespace kiln::ops {
namespace {

// A tile as the instructions see it. `depth` is its bytes along K, and `stages` an upper limit.
struct Shape {
  int rows, columns, depth, threads, stages;
};

constexpr int narrow = 16;  // the columns of the only tiles for an output with no more rows, or columns
constexpr int fitted = 0;   // stands for the width that suits N

// On sm_90a a block takes all the shared memory, so that no two of a short grid share an SM while others idle.
constexpr auto hopper_tiles = std::to_array<Shape>({{128, 256, 128, 256, 4},
                                                    {128, fitted, 128, 256, 5},
                                                    {128, 128, 128, 256, 6},
                                                    {64, 128, 128, 128, 8},
                                                    {64, 64, 256, 128, 6},
                                                    {64, narrow, 256, 128, 10},
                                                    {128, narrow, 256, 128, 6}});
constexpr auto ampere_tiles = std::to_array<Shape>({{128, 256, 128, 256, 3},
                                                    {128, 128, 64, 128, 4},
                                                    {64, 128, 128, 128, 3},
                                                    {64, 64, 128, 128, 4},
                                                    {64, narrow, 256, 128, 4}});
// For 99 KB of shared memory.
constexpr auto ada_tiles = std::to_array<Shape>({{128, 256, 64, 256, 4},
                                                 {128, 128, 64, 128, 3},
                                                 {64, 128, 64, 128, 4},
                                                 {64, 64, 128, 128, 3},
                                                 {64, narrow, 256, 128, 4}});
constexpr auto turing_tiles = std::to_array<Shape>({{128, 256, 64, 256, 2},
                                                    {128, 128, 64, 128, 2},
                                                    {64, 128, 64, 128, 2},
                                                    {64, 64, 128, 128, 2},
                                                    {64, narrow, 256, 128, 2}});
// For products without tensor cores, and for f64, whose sums take two registers each.
constexpr auto scalar_tiles =
    std::to_array<Shape>({{128, 128, 64, 256, 3}, {64, 64, 64, 128, 4}, {64, narrow, 128, 128, 4}});
constexpr auto double_tiles =
    std::to_array<Shape>({{128, 64, 128, 256, 3}, {64, 64, 128, 128, 3}, {64, narrow, 256, 128, 3}});

bool is_scalar(const Machine& machine, const GemmProblem& problem) {
  if (problem.a == f32) return !problem.tf32 || machine.version < 80;
  return problem.a == bf16 && machine.version < 80;
}

std::span<const Shape> shapes_for(const Machine& machine, const GemmProblem& problem) {
  if (problem.a == f64) return double_tiles;
  if (is_scalar(machine, problem)) return scalar_tiles;
  const std::span<const Shape> shapes = machine.has_wgmma                        ? std::span<const Shape>(hopper_tiles)
                                        : machine.version < 80                   ? turing_tiles
                                        : machine.shared_per_block < (128 << 10) ? ada_tiles
                                                                                 : ampere_tiles;
  // An operand that wgmma cannot read in place needs registers, as do promoted sums and a producer without TMA.
  const bool in_place =
      bit_width(problem.a) == 16 || (bit_width(problem.a) > 4 && problem.a_along_k && problem.b_along_k);
  if (machine.has_wgmma) return shapes.subspan(in_place && (problem.aligned || problem.sums == Sums::plain) ? 0 : 2);
  return shapes.subspan(problem.a == e4m3 || problem.a == e5m2 ? 1 : 0);
}

// The width between the two largest tiles' that pads N least. Rows of B that run along N want whole swizzled lines.
int fitted_width(const GemmProblem& problem) {
  if (!problem.b_along_k) return 192;
  return std::ranges::min({240, 224, 208, 192, 176, 160}, {},
                          [&](int width) { return (width - problem.n % width) % width; });
}

bool is_swapped(const Machine& machine, const GemmProblem& problem, const Shape& shape) {
  if (shape.columns == narrow) return problem.m <= narrow;
  // wgmma can take its left operand from registers, but reads a right one that is not 16 bits wide only along K.
  const bool uses_wgmma = machine.has_wgmma && problem.a != f64 && !is_scalar(machine, problem);
  return uses_wgmma && bit_width(problem.a) != 16 && problem.a_along_k && !problem.b_along_k;
}

GemmChoice choice_of(const Machine& machine, const GemmProblem& problem, const Shape& shape) {
  const bool swapped = is_swapped(machine, problem, shape);
  const int columns = shape.columns == fitted ? fitted_width(problem) : shape.columns;
  const int stages = stages_that_fit(machine, (shape.rows + columns) * shape.depth,
                                     staging_bytes(machine, shape.threads), shape.stages);
  return {{swapped ? columns : shape.rows, swapped ? shape.rows : columns, shape.depth * 8 / bit_width(problem.a),
           shape.threads},
          stages,
          swapped};
}

}  // namespace

Product GemmProblem::product(const Machine& machine) const {
  return {m, n, k, batch, bit_width(a), bit_width(a), bit_width(out), multiply_rate(machine, a, tf32), straddling};
}

std::vector<GemmChoice> gemm_candidates(const Machine& machine, const GemmProblem& problem) {
  const bool is_skinny = std::min(problem.m, problem.n) <= narrow;
  std::vector<GemmChoice> choices;
  for (const Shape& shape : shapes_for(machine, problem)) {
    // The widest products are promoted in halves, which the fitted widths do not allow.
    if ((shape.columns == narrow) == is_skinny && (shape.columns != fitted || problem.sums == Sums::plain))
      choices.push_back(choice_of(machine, problem, shape));
  }
  return choices;
}

GemmChoice choose_gemm(const Machine& machine, const GemmProblem& problem) {
  // Products of 16 bits meet the same instructions in every tile, and integers are exact. The others keep to one tile.
  if (problem.batch_invariant && !is_integer(problem.a) &&
      (bit_width(problem.a) != 16 || is_scalar(machine, problem))) {
    GemmProblem usual = problem;
    usual.m = 64;
    usual.a_along_k = usual.aligned = true;
    return gemm_candidates(machine, usual).back();
  }
  return recent_choice(machine, problem, [&] {
    if (has_menu(machine, problem)) {
      const std::optional<GemmChoice> streaming = choice_for_few_rows(machine, problem);
      return streaming ? *streaming : best_of_menu(machine, problem);
    }
    const Product product = problem.product(machine);
    const std::vector<GemmChoice> whole = gemm_candidates(machine, problem);
    if (!problem.batch_invariant) return cheapest_with_splits(machine, product, whole);
    return cheapest(whole, [&](const GemmChoice& choice) { return estimate_cycles(machine, product, choice); });
  });
}

}  // namespace kiln::ops
