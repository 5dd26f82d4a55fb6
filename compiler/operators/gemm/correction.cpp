// Corrects the cost model's estimates of the menu by a small network that was fitted to their measured times.
//
// The model's own favourite is 5% slower than the best on average, and 47% at worst. What it misses is how blocks
// and clusters share the paths to L2, which no rule of a few terms was found to describe.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "gemm/menu.h"

namespace kiln::ops {
namespace {

template <std::size_t Inputs, std::size_t Outputs>
struct Layer {
  std::array<float, Inputs * Outputs> weights;
  std::array<float, Outputs> biases;

  // A negative input counts as 0.
  std::array<float, Outputs> operator()(const std::array<float, Inputs>& inputs) const {
    std::array<float, Outputs> outputs = biases;
    for (std::size_t in = 0; in < Inputs; ++in) {
      if (inputs[in] <= 0) continue;
      for (std::size_t out = 0; out < Outputs; ++out) outputs[out] += inputs[in] * weights[in * Outputs + out];
    }
    return outputs;
  }
};

#include "gemm/fitted/correction.inc"

// Beyond what was measured it answers as it does at the edge.
double correction(Traits traits) {
  constexpr double most = 0.4;
  for (std::size_t at = 0; at < traits.size(); ++at)
    traits[at] = std::clamp((traits[at] - least_traits[at]) / (most_traits[at] - least_traits[at]), 0.0F, 1.0F);
  return std::exp(std::clamp<double>(third_layer(second_layer(first_layer(traits)))[0], -most, most));
}

}  // namespace

Traits traits_of(const Machine& machine, const GemmProblem& problem, const GemmChoice& choice, double cycles) {
  const Waves waves(machine, problem.product(machine), choice);
  const TileShape& tile = choice.tile;
  const bool in_workspace = choice.splits > 1 && !choice.merge_in_cluster;
  const double busy = waves.tail * (in_workspace ? choice.splits : 1) / machine.sms;
  const auto all = [](auto... values) { return Traits{static_cast<float>(values)...}; };
  using std::log2;
  const auto [rows, columns] = choice.swapped ? std::pair(tile.n, tile.m) : std::pair(tile.m, tile.n);
  return all(log2(tile.m), log2(tile.n), log2(rows), log2(columns), log2(1.0 / tile.m + 1.0 / tile.n),
             tile.k * bit_width(problem.a) > 8 * 128, log2(tile.threads), log2(choice.stages), choice.swapped,
             problem.sums != Sums::plain, columns % 32 != 0, tile.n % 64 != 0,
             // The placement.
             log2(choice.cluster_m), log2(choice.cluster_n), waves.cluster > 2, choice.merge_in_cluster, in_workspace,
             log2(choice.splits),
             // The problem.
             log2(waves.down), log2(waves.across), waves.down == 1, log2(problem.k * (bit_width(problem.a) / 8.0)),
             problem.straddling > 0, log2(cycles),
             // The last wave, in which no two blocks need be neighbours if half the SMs idle.
             log2(1 + waves.full), std::min(busy, 1.0), waves.full == 0 && busy <= 0.5, busy > 1,
             // What is wasted at the edges.
             waves.down - 1.0 * problem.m / tile.m, waves.across - 1.0 * problem.n / tile.n,
             log2(waves.down * tile.m / problem.m), log2(waves.across * tile.n / problem.n),
             waves.down * waves.across * problem.batch / waves.blocks);
}

GemmChoice best_of_menu(const Machine& machine, const GemmProblem& problem) {
  constexpr double reach = 1.4;  // beyond which no correction makes a winner
  constexpr double split_margin = 1.015;
  std::vector<GemmChoice> menu;
  for (const Form& form : menu_for(problem.sums)) form.add_choices(machine, problem, menu);
  // Operands that run along M or N need sides of 64, and so a tile between 64 x 64 and 128 x 128.
  constexpr Form between = {64, 128, 128, 128, 9, false, 2, 1, 0};
  if (!problem.a_along_k || !problem.b_along_k) between.add_choices(machine, problem, menu);
  if (menu.empty()) return gemm_candidates(machine, problem).back();
  const Product product = problem.product(machine);
  std::vector<double> cycles;
  cycles.reserve(menu.size());
  for (const GemmChoice& choice : menu) cycles.push_back(estimate_cycles(machine, product, choice));
  const double least = std::ranges::min(cycles);
  for (std::size_t at = 0; at < menu.size(); ++at) {
    cycles[at] *= cycles[at] > reach * least ? HUGE_VAL : correction(traits_of(machine, problem, menu[at], cycles[at]));
    if (menu[at].splits > 1 && !menu[at].merge_in_cluster) cycles[at] *= split_margin;  // it needs a workspace
  }
  return menu[std::ranges::min_element(cycles) - cycles.begin()];
}

}  // namespace kiln::ops
