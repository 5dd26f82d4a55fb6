// Tiles for the operators that are a dense product at heart.
#pragma once

#include <vector>

#include "compiler/operators/gemm/tiles.h"

namespace kiln::ops {

/// `gemm_candidates`, and for fp8 on sm_90a the wide tiles too. If the kernel `promotes` its sums to true `f32`, only
/// those among them whose product can be formed in halves.
std::vector<GemmChoice> wide_candidates(const Machine& machine, GemmProblem problem, bool promotes);

/// `estimate_cycles` for a choice that may form the transposed product.
double estimate_cycles(const Machine& machine, Product product, const GemmChoice& choice);

/// The same tile for the transposed output, with the operands' roles exchanged.
GemmChoice turned(GemmChoice choice);

/// `block_m`, `block_n`, `block_k`, `stages` and `threads`.
Settings tile_settings(const GemmChoice& choice);

/// The candidate of least `cost`. One later in the list must win by a margin.
template <class Cost>
GemmChoice cheapest(const std::vector<GemmChoice>& candidates, const Cost& cost) {
  constexpr double margin = 0.98;
  const GemmChoice* best = nullptr;
  double least = 0;
  for (const GemmChoice& candidate : candidates) {
    const double cycles = cost(candidate);
    if (best != nullptr && cycles >= least * margin) continue;
    best = &candidate;
    least = cycles;
  }
  return *best;
}

}  // namespace kiln::ops
