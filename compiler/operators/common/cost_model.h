// Estimates how long a tiled product takes, so that operators can compare tiles. Times are in cycles of one SM.
#pragma once

#include <kiln/ops/define/launcher.h>
#include <kiln/view.h>

#include <cstdint>
#include <vector>

#include "common/choice.h"

namespace kiln::ops {

/// `batch` products of (m, k) by (k, n).
struct Product {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  /// Of one element in memory.
  int a_bits = 16, b_bits = 16, out_bits = 16;
  /// Multiply-adds of one SM in a cycle: see `multiply_rate`.
  double rate = 0;
  /// The share of the operands' 128-byte pieces that lie across two cache lines, and so cost two requests.
  double straddling = 0;
  /// The cycles for an element of the left operand, if it is expanded in registers.
  double expanding = 0;
};

/// Whether the rows of both operands start at multiples of 16 bytes.
bool has_aligned_rows(const TensorView& a, const TensorView& b);
/// That share for such operands, and 0 for others.
double straddling_of(const TensorView& a, const TensorView& b);

/// The multiply-adds that one SM does in a cycle on operands of `type`. `tf32` matters for `f32` only.
double multiply_rate(const Machine& machine, DType type, bool tf32 = false);

/// The SMs that clusters of four or eight can use, if they merge their sums.
int sms_for_merges(const Machine& machine);

/// How a choice covers a product.
struct Waves {
  Waves(const Machine& machine, const Product& product, const GemmChoice& choice);

  double down, across;  // tiles
  double blocks;        // in whole clusters, with the parts that merge in one
  int cluster;          // its blocks
  double full;          // the waves before the last
  double tail;          // the blocks of the last
};

/// The time of the whole product. It counts whole waves of tiles, each bound by the tensor cores, shared memory or L2,
/// and all together by DRAM. A split is cut as the launcher will cut it.
double estimate_cycles(const Machine& machine, Product product, GemmChoice choice);

/// Adds `choice` with each number of parts that is worth a try, to be merged through the workspace.
void add_splits(const Machine& machine, const Product& product, GemmChoice choice, std::vector<GemmChoice>& choices);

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

/// The cheapest of `whole` and their splits.
GemmChoice cheapest_with_splits(const Machine& machine, const Product& product, const std::vector<GemmChoice>& whole);

/// The shared memory to leave beside a ring for the staged stores of `threads`. Without wgmma they reuse the ring's.
int staging_bytes(const Machine& machine, int threads);

/// How many stages of `stage_bytes` fit in a block's shared memory beside `other_bytes`: from 1 to `most`.
int stages_that_fit(const Machine& machine, int stage_bytes, int other_bytes, int most);

}  // namespace kiln::ops
