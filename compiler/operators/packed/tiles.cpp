#include "packed/tiles.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/recent.h"
#include "packed/order.h"

namespace kiln::ops {
namespace {

constexpr int strip = 64, few_tokens = 64;  // the columns of a warpgroup; the most for which blocks may share an SM

// Cycles, fitted to 600 timings of 54 shapes on an H200, whose SMs are an H100's. The choice that they lead to is 1%
// slower than the best of those on average, and 13% at worst.
double cycles_of(const Machine& machine, const Product& product, const GemmChoice& choice) {
  const TileShape& tile = choice.tile;
  const Waves waves(machine, product, choice);
  const int strips = tile.n / strip, parts = choice.splits;
  const double last_waves = choice.merge_in_cluster ? 1 : ceil_div(std::llround(waves.tail) * parts, machine.sms);
  // Expanding 16 of K hardly overlaps their gemm, and each warpgroup that runs beside it hides more of its latency.
  const double together = std::min(strips * (tile.m > few_tokens ? 1 : std::min(waves.full + last_waves, 2.0)), 4.0);
  const double trip =
      strips * tile.k / 16.0 * std::max((26.1 + 0.234 * tile.m) * (1 + 0.84 / together), 0.535 * tile.m);
  const std::int64_t trips = ceil_div(product.k, tile.k);
  const double sums = 1.0 * tile.m * tile.n, share = static_cast<double>(ceil_div(trips, parts));
  const double merging = parts == 1                ? 0
                         : choice.merge_in_cluster ? 1935 + 0.19 * sums * (parts - 1)
                                                   : 9190 + 0.18 * sums * parts;
  return trip * (waves.full * static_cast<double>(trips) + last_waves * share) +
         (waves.full + 1) * (1960 + 0.084 * sums) + merging;
}

// `alone` says whether the block has an SM to itself.
GemmChoice tile_of(const Machine& machine, int tokens, int columns, bool alone) {
  // With few tokens a trip is short.
  const bool is_lone_strip = alone && columns == strip && tokens <= 16 && machine.has_wgmma;
  const int most_ahead = is_lone_strip ? 2048 : 1024, threads = 2 * columns;
  const bool is_deep = machine.has_wgmma && tokens <= (alone && columns < 256 ? few_tokens : 16);
  const int depth = is_lone_strip && tokens == 8 ? 2 * line_depth : is_deep ? line_depth : block_depth;
  const int stage_bytes = (columns * 9 / 16 + 2 * tokens) * depth;
  const int other_bytes = !alone          ? machine.shared_per_block * 9 / 16
                          : tokens <= 192 ? staging_bytes(machine, threads)
                                          : 0;
  const int stages =
      stages_that_fit(machine, stage_bytes, other_bytes, std::min(most_ahead / depth, is_lone_strip ? 8 : 6));
  return {{tokens, columns, depth, threads},
          std::max(stages, 2),
          /*swapped=*/true,
          1,
          1,
          1,
          false,
          machine.has_wgmma ? 1 : 0};
}

// All that the choice depends on.
struct Problem {
  std::int64_t m = 0, n = 0, k = 0;
  bool gated = false;

  bool operator==(const Problem&) const = default;
};

GemmChoice best_for(const Machine& machine, const Problem& problem) {
  const auto [m, n, k, gated] = problem;
  const Product product = {m, n, k, 1, 16, 4, 16, multiply_rate(machine, f16), 0, 0.03};
  // Gates meet their partners in shared memory.
  const int most_tokens = !machine.has_wgmma || gated ? few_tokens * (machine.has_wgmma ? 2 : 1) : 256;
  const int step = machine.has_wgmma || m <= 16 ? 8 : 16;
  const std::int64_t fewest = max(ceil_div(m, most_tokens), 1);
  std::vector<GemmChoice> candidates;
  for (const std::int64_t down : {fewest, fewest + 1, 2 * fewest + 1}) {
    const int tokens = static_cast<int>(max(ceil_div(ceil_div(m, down), step), 1)) * step;
    if (tokens < 32 && tokens < m) continue;
    for (const int columns : {128, 64, 256}) {
      if (columns == 256 ? tokens > few_tokens || !machine.has_wgmma || gated : columns == 64 && tokens > few_tokens)
        continue;
      const bool may_share = tokens <= few_tokens && columns < 256;
      const std::int64_t tiles = ceil_div(m, tokens) * ceil_div(n, columns);
      std::vector<GemmChoice> ways = {tile_of(machine, tokens, columns, true)};
      add_splits(machine, product, ways[0], ways);
      if (const std::int64_t parts = 2 * machine.sms / max(tiles, 1); may_share && parts > 1 && parts <= k / 1024)
        ways.emplace_back(ways[0]).splits = static_cast<int>(parts);
      for (const int parts : {2, 4}) {
        if (!machine.has_wgmma || tiles * parts > (parts == 2 ? machine.sms : sms_for_merges(machine)) ||
            k < 512 * parts)
          continue;
        ways.emplace_back(ways[0]).splits = parts;
        ways.back().merge_in_cluster = true;
      }
      for (const GemmChoice& way : ways) {
        GemmChoice& choice =
            candidates.emplace_back(tile_of(machine, tokens, columns, !may_share || tiles * way.splits <= machine.sms));
        choice.splits = way.splits;
        choice.merge_in_cluster = way.merge_in_cluster;
      }
    }
  }
  return cheapest(candidates, [&](const GemmChoice& choice) {
    return machine.has_wgmma ? cycles_of(machine, product, choice) : estimate_cycles(machine, product, choice);
  });
}

}  // namespace

GemmChoice choose_packed(const Machine& machine, const PackedFormat& format, std::int64_t m, bool gated) {
  const Problem problem = {m, format.n, format.k, gated};
  return recent_choice(machine, problem, [&] { return best_for(machine, problem); });
}

}  // namespace kiln::ops
