#include "compiler/operators/common/candidates.h"

#include <bit>
#include <utility>

namespace kiln::ops {

std::vector<GemmChoice> wide_candidates(const Machine& machine, GemmProblem problem, bool promotes) {
  const bool widens = machine.hopper && (problem.a == e4m3 || problem.a == e5m2);
  if (widens) problem.a = i8;  // which has the same bytes, and one accumulator
  std::vector<GemmChoice> candidates = gemm_candidates(machine, problem);
  if (widens && promotes) {
    std::erase_if(candidates, [](const GemmChoice& choice) {
      return !std::has_single_bit(static_cast<unsigned>(choice.tile.m * choice.tile.n));
    });
  }
  return candidates;
}

double estimate_cycles(const Machine& machine, Product product, const GemmChoice& choice) {
  if (!choice.swapped) return estimate_cycles(machine, product, choice.tile, choice.splits);
  std::swap(product.m, product.n);
  std::swap(product.a_bits, product.b_bits);
  return estimate_cycles(machine, product, turned(choice));
}

GemmChoice turned(GemmChoice choice) {
  std::swap(choice.tile.m, choice.tile.n);
  choice.swapped = !choice.swapped;
  return choice;
}

Settings tile_settings(const GemmChoice& choice) {
  const TileShape& tile = choice.tile;
  return {{"block_m", tile.m},
          {"block_n", tile.n},
          {"block_k", tile.k},
          {"stages", choice.stages},
          {"threads", tile.threads}};
}

}  // namespace kiln::ops
