#include "grouped/tiles.h"

#include <kiln/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "gemm/tiles.h"

namespace kiln::ops {
namespace {

using enum GroupAxis;

constexpr int large = 128 * 128;  // elements of a tile

// The mean of the groups that may have anything to do.
GemmProblem typical_group(const GroupedProblem& problem) {
  GemmProblem group = problem.whole;
  if (problem.axis == none) return group;
  std::int64_t& split = problem.axis == m ? group.m : problem.axis == n ? group.n : group.k;
  if (problem.axis != k) group.batch = std::min(group.batch, split);
  split = ceil_div(split, std::max<std::int64_t>(group.batch, 1));
  return group;
}

std::vector<GemmChoice> candidates_for(const Machine& machine, const GroupedProblem& problem) {
  constexpr int usual_width = 192, narrow = 16;
  GemmProblem group = typical_group(problem);
  if (problem.axis == n && group.n > narrow) group.n = usual_width;  // no tile can be fitted to sizes that vary
  const bool promotes = bit_width(group.a) == 8 && !problem.fast_accum;
  group.sums = promotes ? Sums::promoted : Sums::plain;
  std::vector<GemmChoice> candidates = gemm_candidates(machine, group);
  // A persistent block keeps its ring while it stages its stores, which only sm_90a does in pieces.
  if (!machine.has_wgmma && problem.axis != none) {
    std::erase_if(candidates, [](const GemmChoice& choice) { return choice.tile.m * choice.tile.n > large; });
  }
  // The short side of the largest tile wastes less at the end of each group.
  if (problem.axis == n && !promotes) {
    GemmChoice upright = candidates.front();
    std::swap(upright.tile.m, upright.tile.n);
    candidates.insert(candidates.begin(), upright);
  }
  return candidates;
}

// A group's last tile is half empty on average, unless it is also the first.
std::int64_t padded_total(std::int64_t mean, std::int64_t groups, int tile) {
  return std::llround(groups * std::max(1.0 * mean / tile + 0.5, 1.0)) * tile;
}

double cycles_of(const Machine& machine, const GroupedProblem& problem, const GemmChoice& choice) {
  Product product = typical_group(problem).product(machine);
  if (problem.axis == m || problem.axis == n) {
    std::int64_t& split = problem.axis == m ? product.m : product.n;
    split = padded_total(split, std::exchange(product.batch, 1), problem.axis == m ? choice.tile.m : choice.tile.n);
  }
  return estimate_cycles(machine, product, choice);
}

Settings settings_of(const Machine& machine, const GroupedProblem& problem, const GemmChoice& choice) {
  Settings settings = choice.tiling() + Settings{{"swap", choice.swapped}};
  if (problem.axis == none) return settings;
  constexpr int band_rows = 2048, most_blocks = 4;
  const TileShape& tile = choice.tile;
  const int area = tile.m * tile.n,
            ring_bytes = choice.stages * (tile.m + tile.n) * tile.k * bit_width(problem.whole.a) / 8;
  const int blocks = std::clamp(std::min(machine.shared_per_sm / ring_bytes, 2 * large / area), 1, most_blocks);
  const std::int64_t neighbours =
      problem.axis == m ? ceil_div(problem.whole.n, tile.n) : ceil_div(problem.whole.m, tile.m);
  settings.add({"blocks_per_sm", machine.has_wgmma ? 1 : blocks});
  settings.add({"team", machine.has_wgmma && area >= large && neighbours % 2 == 0 ? 2 : 1});
  settings.add({"band", band_rows / tile.m});
  return settings;
}

// An entry whose groups are a little larger than one tile on average.
Description describe(const Machine& machine, GroupAxis axis, DType type, bool fast_accum, bool largest,
                     int alignment = 16) {
  constexpr std::int64_t groups = 3, usual = 4096;
  const bool scaled = bit_width(type) == 8;
  const GroupedProblem problem = {axis, {usual, usual, usual, groups, type, scaled ? bf16 : type}, fast_accum};
  const std::vector<GemmChoice> candidates = candidates_for(machine, problem);
  const GemmChoice& choice = largest ? candidates.front() : candidates.back();
  const int extra = alignment == 16 ? 16 : 3;
  const std::int64_t rows = choice.tile.m * (axis == m ? 2 : 1) + extra,
                     columns = choice.tile.n * (axis == n ? 2 : 1) + extra;
  const std::int64_t depth = 2 * choice.tile.k + extra;

  Description entry = {{}, {}, settings_of(machine, problem, choice).params()};
  using Role = OperandSpec::Role;
  const auto add = [&](const char* name, DType held, Role role, bool divided, std::vector<std::int64_t> extents,
                       int unit_from_last = 0) {
    if (!divided) extents.insert(extents.begin(), groups);
    entry.operands.push_back({name, held, extents, role, static_cast<int>(extents.size()) - 1 - unit_from_last,
                              std::max(alignment, bit_width(held) / 8)});
  };
  add("a", type, Role::input, axis == m || axis == k, {rows, depth});
  add("b", type, Role::input, axis == n || axis == k, {depth, columns}, 1);
  if (scaled) {
    add("sa", f32, Role::scales, axis == m || axis == k, {rows * (axis == k ? groups : 1)});
    add("sb", f32, Role::scales, axis == n || axis == k, {columns * (axis == k ? groups : 1)});
  }
  if (axis != none) entry.operands.push_back({"offs", i32, {groups}, Role::group_ends, 0, sizeof(std::int32_t)});
  add("out", problem.whole.out, Role::output, axis == m || axis == n, {rows, columns});
  if (fast_accum) entry.keywords.set({"fast_accum", true});
  return entry;
}

}  // namespace

Settings choose_grouped(const Machine& machine, const GroupedProblem& problem) {
  const auto cost = [&](const GemmChoice& choice) { return cycles_of(machine, problem, choice); };
  return settings_of(machine, problem, cheapest(candidates_for(machine, problem), cost));
}

std::vector<Description> grouped_configurations(const Machine& machine, bool scaled) {
  const DType usual = scaled ? e4m3 : f16;
  std::vector<Description> entries;
  for (const GroupAxis axis : {m, n, k, none})
    entries.push_back(describe(machine, axis, usual, scaled, /*largest=*/true));
  entries.push_back(describe(machine, m, scaled ? e4m3 : bf16, false, /*largest=*/true));
  entries.push_back(describe(machine, m, scaled ? e5m2 : f32, false, /*largest=*/false));
  entries.push_back(describe(machine, m, usual, false, /*largest=*/false, bit_width(usual) / 8));
  return entries;
}

}  // namespace kiln::ops
