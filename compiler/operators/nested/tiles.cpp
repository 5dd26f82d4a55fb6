#include "nested/tiles.h"

#include <kiln/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gemm/tiles.h"

namespace kiln::ops {
namespace {

std::vector<GemmChoice> candidates_for(const Machine& machine, DType type) {
  constexpr int usual = 4096;
  return gemm_candidates(machine, {.m = usual, .n = usual, .k = usual, .a = type, .out = type, .b_along_k = false});
}

// As long as one square product with as many tiles, of their mean depth.
double cycles_of(const Machine& machine, DType type, const std::vector<Member>& members, const TileShape& tile) {
  double tiles = 0, steps = 0;
  for (const Member& member : members) {
    const auto own =
        static_cast<double>(ceil_div(member.out.extent(0), tile.m) * ceil_div(member.out.extent(1), tile.n));
    tiles += own;
    steps += own * static_cast<double>(ceil_div(member.a.extent(1), tile.k));
  }
  const double down = std::max(std::floor(std::sqrt(tiles)), 1.0), across = std::ceil(tiles / down);
  const int bits = bit_width(type);
  const Product product = {std::llround(down * tile.m),
                           std::llround(across * tile.n),
                           std::llround(steps / std::max(tiles, 1.0)) * tile.k,
                           1,
                           bits,
                           bits,
                           bits,
                           multiply_rate(machine, type)};
  return estimate_cycles(machine, product, {tile});
}

// A long table makes a launch slower, and the longest fills a kernel's parameters.
int capacity_for(std::size_t records) { return records <= 64 ? 64 : records <= 128 ? 128 : 320; }

Settings settings_of(const Machine& machine, const GemmChoice& choice, std::size_t members) {
  // On sm_90a the ring stays in use during the stores, so little memory is left to stage them in.
  const int store_n = machine.has_wgmma ? std::gcd(choice.tile.n, 128) : choice.tile.n;
  return choice.tiling() + Settings{{"store_n", store_n},
                                    {"capacity", capacity_for(members)},
                                    {"repack_capacity", capacity_for(2 * members)},
                                    {"repack_rows", 32},
                                    {"repack_columns", 128}};
}

Description describe(const Machine& machine, DType type, const GemmChoice& choice, bool b_along_k, int alignment) {
  constexpr std::int64_t count = 3;
  const int extra = alignment == 16 ? 8 : 3;
  const std::int64_t m = choice.tile.m + extra, n = choice.tile.n + extra, k = 2 * choice.tile.k + extra;
  using Role = OperandSpec::Role;
  const auto list = [&](const char* name, std::int64_t rows, std::int64_t columns, Role role, int unit_axis) {
    return OperandSpec{name, type, {count, rows, columns}, role, unit_axis, alignment, {}, true};
  };
  return {{list("a", m, k, Role::input, 2), list("b", k, n, Role::input, b_along_k ? 1 : 2),
           list("out", m, n, Role::output, 2)},
          {},
          settings_of(machine, choice, count).params()};
}

}  // namespace

Settings choose_nested(const Machine& machine, DType type, const std::vector<Member>& members) {
  const auto cost = [&](const GemmChoice& choice) { return cycles_of(machine, type, members, choice.tile); };
  return settings_of(machine, cheapest(candidates_for(machine, type), cost), members.size());
}

std::vector<Description> nested_configurations(const Machine& machine) {
  std::vector<Description> entries;
  for (const DType type : {f16, bf16, f32, f64}) {
    const std::vector<GemmChoice> candidates = candidates_for(machine, type);
    if (bit_width(type) == 16) entries.push_back(describe(machine, type, candidates.front(), type == bf16, 16));
    if (type != bf16) entries.push_back(describe(machine, type, candidates.back(), false, bit_width(type) / 8));
  }
  return entries;
}

}  // namespace kiln::ops
