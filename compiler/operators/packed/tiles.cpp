#include "packed/tiles.h"

#include <algorithm>
#include <vector>

#include "packed/order.h"

namespace kiln::ops {

GemmChoice choose_packed(const Machine& machine, const PackedFormat& format, std::int64_t m, bool gated) {
  constexpr double expanding = 0.02;
  const int most_tokens = !machine.has_wgmma ? 64 : gated ? 128 : 256;
  const std::int64_t down = max(ceil_div(m, most_tokens), 1);
  std::vector<GemmChoice> candidates;
  const Product product = {m, format.n, format.k, 1, 16, 4, 16, multiply_rate(machine, f16), 0, expanding};
  for (std::int64_t tiles = down; tiles <= 2 * down + 1; ++tiles) {
    const int tokens = static_cast<int>(max(ceil_div(ceil_div(m, tiles), 16), 1) * 16);
    const int columns = tokens <= 16 ? 64 : 128, depth = tokens <= 64 && machine.has_wgmma ? 256 : 128;
    const int stage_bytes = (columns * 5 / 8 + 2 * tokens) * depth;
    const int other = tokens <= 16   ? machine.shared_per_block * 2 / 3
                      : tokens < 256 ? staging_bytes(machine, 2 * columns)
                                     : 0;
    GemmChoice choice = {
        {tokens, columns, depth, 2 * columns}, std::max(stages_that_fit(machine, stage_bytes, other, 6), 2), true};
    candidates.push_back(choice);
  }
  return cheapest_with_splits(machine, product, candidates);
}

}  // namespace kiln::ops
