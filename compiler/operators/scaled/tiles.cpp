#include "scaled/tiles.h"

#include <kiln/arithmetic.h>

#include <algorithm>

#include "gemm/menu.h"
#include "scaled/kernels.h"

namespace kiln::ops {
namespace {

// Which microscaled sides go through the workspace. The right one is that which `swap` puts there.
enum class Expand : std::uint8_t { none, both, right };

constexpr int least_steps = 4;  // of one part of K

// With more lines than this on both sides, expanding each element once in memory beats expanding it for each tile.
constexpr int most_fused_lines = 256, most_fused_lines_with_wgmma = 2048;
// A launch to expand the right side does not pay for this many lines, nor for twice as many against so few elements.
constexpr int few_lines = 16, few_elements = 12 << 20;

std::int64_t tiles_of(const ScaledProblem& problem, const TileShape& tile) {
  return ceil_div(problem.m, tile.m) * ceil_div(problem.n, tile.n) * problem.batch;
}

// The most parts of K that still find an idle SM. On Hopper, long parts pay as an SM's second block too.
int splits_that_fill(const Machine& machine, const ScaledProblem& problem, const TileShape& tile) {
  constexpr int long_part = 2048;
  const std::int64_t tiles = std::max<std::int64_t>(tiles_of(problem, tile), 1);
  const std::int64_t alone = std::min(machine.sms / tiles, problem.k / tile.k / least_steps);
  const std::int64_t in_twos =
      machine.has_wgmma ? std::min(2 * std::int64_t{machine.sms} / tiles, problem.k / long_part) : 1;
  return static_cast<int>(std::max<std::int64_t>({alone, in_twos, 1}));
}

// The side with more bytes to expand goes on the left, into registers.
bool swaps(const ScaledProblem& problem) {
  return has_scales(problem.b) && (!has_scales(problem.a) || problem.n >= problem.m);
}

// For `scaled_sums_kernel` on operands of these types.
GemmChoice choose_for_sums(const Machine& machine, const ScaledProblem& problem, DType a, DType b) {
  const DType wider = bit_width(a) >= bit_width(b) ? a : b;
  const bool in_blocks = problem.mode == ScaleMode::block128, widens = bit_width(a) != bit_width(b);
  const bool promotes = (wider == e4m3 || wider == e5m2) && !problem.fast_accum;
  GemmProblem dense = {problem.m, problem.n, problem.k, problem.batch, wider, problem.out};
  dense.a_along_k = problem.a_along_k;
  dense.b_along_k = problem.b_along_k;
  dense.sums = in_blocks ? Sums::in_blocks : promotes ? Sums::promoted : Sums::plain;
  dense.straddling = problem.is_micro() ? 0 : problem.straddling;
  dense.aligned = problem.aligned;
  if (!widens && (!in_blocks || has_menu(machine, dense))) return choose_gemm(machine, dense);

  std::vector<GemmChoice> candidates = gemm_candidates(machine, dense);
  // A second accumulator, or an operand that is widened, leaves each thread registers for this many sums.
  constexpr int most_sums = 64;
  if (widens || (in_blocks && !machine.has_wgmma)) {
    std::erase_if(candidates, [](const GemmChoice& choice) {
      return choice.tile.m * choice.tile.n > most_sums * choice.tile.threads;
    });
  }
  for (GemmChoice& choice : candidates) {
    // Only the left operand can be widened in registers.
    if (widens && machine.has_wgmma && choice.swapped != has_scales(b)) choice = choice.turned();
    for (; in_blocks && choice.tile.k > block_depth; choice.tile.k /= 2) choice.stages *= 2;
  }
  Product product = dense.product(machine);
  product.a_bits = bit_width(a);
  product.b_bits = bit_width(b);
  return cheapest_with_splits(machine, product, candidates);
}

// For `scaled_operands_kernel`.
GemmChoice choose_for_operands(const Machine& machine, const ScaledProblem& problem) {
  constexpr int left_lines = 64, threads = 128, narrow = 16, most_stages = 6;
  const bool swapped = swaps(problem);
  const std::int64_t lines = swapped ? problem.m : problem.n;
  const int right_lines = lines <= narrow ? narrow : machine.has_wgmma && lines <= 2 * narrow ? 2 * narrow : 64;
  const int depth = machine.has_wgmma && right_lines == narrow ? 256 : 128;
  const int left_bits = bit_width(swapped ? problem.b : problem.a),
            right_bits = bit_width(swapped ? problem.a : problem.b);
  // Two blocks share an SM, so that one expands while the other multiplies. Scales take at most half a bit an element.
  const int stage_bytes = (left_lines * (2 * left_bits + 1) + right_lines * (2 * right_bits + 1)) * depth / 16;
  const int stages = stages_that_fit(
      machine, stage_bytes, machine.shared_per_block / 2 + right_lines * (2 * depth + 4 * left_lines), most_stages);
  GemmChoice choice = {{left_lines, right_lines, depth, threads}, std::max(stages, 2)};
  choice = swapped ? choice.turned() : choice;
  choice.splits = splits_that_fill(machine, problem, choice.tile);
  return choice;
}

// The same on wgmma, where the right side has been expanded beforehand.
GemmChoice choose_for_left(const Machine& machine, const ScaledProblem& problem) {
  constexpr double expanding = 0.045, split_margin = 1.12;  // fitted to 38 shapes on an H100
  constexpr int most_stages = 8;
  const bool swapped = swaps(problem);
  const int left_bits = bit_width(swapped ? problem.b : problem.a);
  std::vector<GemmChoice> candidates;
  for (int right_lines = 16; right_lines <= 256; right_lines += 16) {
    if (problem.swizzled && atom_lines % right_lines != 0 && right_lines < 256) continue;
    const int depth = right_lines <= 64 ? 256 : 128, left_lines = 128;
    const int stage_bytes = (left_lines * (2 * left_bits + 1) + right_lines * 32) * depth / 16;
    const int threads = 2 * left_lines, staging = right_lines < 256 ? staging_bytes(machine, threads) : 0;
    GemmChoice choice = {{left_lines, right_lines, depth, threads},
                         stages_that_fit(machine, stage_bytes, staging, most_stages)};
    candidates.push_back(swapped ? choice.turned() : choice);
    for (const int parts : {2, 4}) {
      if (problem.k / depth / least_steps < parts || tiles_of(problem, candidates.back().tile) * parts > machine.sms)
        continue;
      choice.splits = parts;
      choice.merge_in_cluster = true;
      choice.cluster_m = choice.cluster_n = 1;
      candidates.push_back(swapped ? choice.turned() : choice);
    }
  }
  const Product product = {problem.m,
                           problem.n,
                           problem.k,
                           problem.batch,
                           swapped ? 16 : left_bits,
                           swapped ? left_bits : 16,
                           bit_width(problem.out),
                           multiply_rate(machine, problem.wide()),
                           0,
                           expanding};
  for (const GemmChoice& choice : std::vector(candidates)) {
    if (choice.splits == 1) add_splits(machine, product, choice, candidates);
  }
  return cheapest(candidates, [&](const GemmChoice& choice) {
    const bool in_workspace = choice.splits > 1 && !choice.merge_in_cluster;
    return estimate_cycles(machine, product, choice) * (in_workspace ? split_margin : 1);
  });
}

// wgmma fixes the order of K in its operands, so the kernel reorders it. For mma.sync the compiler does.
int run_of(const Machine& machine, const ScaledProblem& problem, const GemmChoice& choice) {
  constexpr int sector_bits = 256;
  if (!machine.has_wgmma || problem.mixes_halves()) return 2;
  return std::min(choice.tile.k / 4, sector_bits / bit_width(choice.swapped ? problem.b : problem.a));
}

Settings settings_of(const Machine& machine, const ScaledProblem& problem, const GemmChoice& choice, Expand expand) {
  const Settings common = choice.settings();
  if (!problem.is_micro()) return common;
  return common + Settings{{"expand", expand == Expand::both},
                           {"expand_right", expand == Expand::right},
                           {"expand_lines", 16},
                           {"expand_depth", 512},
                           {"run", expand != Expand::none ? 2 : run_of(machine, problem, choice)}};
}

// An entry with the choices for `problem`, and a sample that is a little larger than one tile.
Description describe(const Machine& machine, ScaledProblem problem, int alignment = 16) {
  const Settings settings = choose_scaled(machine, problem);
  const int extra = alignment == 16 ? 16 : 3;
  problem.m = settings["block_m"] + extra;
  problem.n = settings["block_n"] + extra;
  problem.k = (settings["splits"] > 1 ? 3 : 1) * settings["block_k"] + 2 * extra;

  using Role = OperandSpec::Role;
  Description entry = {{}, {{"mode", mode_name(problem.mode)}}, settings.params()};
  const auto matrix = [&](const char* name, DType type, std::int64_t rows, std::int64_t columns, Role role,
                          int unit_axis) -> OperandSpec& {
    return entry.operands.emplace_back(
        OperandSpec{name, type, problem.batched ? Sizes{problem.batch, rows, columns} : Sizes{rows, columns}, role,
                    int{problem.batched} + unit_axis, std::max(alignment, bit_width(type) / 8)});
  };
  for (const bool is_b : {false, true}) {
    OperandSpec& values = is_b ? matrix("b", problem.b, problem.k, problem.n, Role::input, 0)
                               : matrix("a", problem.a, problem.m, problem.k, Role::input, 1);
    if (!has_scales(values.type)) continue;
    const DType type = is_b ? problem.b_scale : problem.a_scale;
    values.scaling = {std::string(mode_name(problem.mode)), type, problem.swizzled};
    // Row scales lie along the lines, and the others along K.
    const int unit_axis = problem.swizzled ? 0 : int{problem.batched} + int{is_b == (problem.mode == ScaleMode::row)};
    entry.operands.push_back({is_b ? "sb" : "sa", type, problem.scale_extents(is_b), Role::scales, unit_axis,
                              problem.swizzled ? alignment : bit_width(type) / 8});
  }
  matrix("out", problem.out, problem.m, problem.n, Role::output, 1);
  if (problem.fast_accum) entry.keywords.set({"fast_accum", true});
  if (problem.swizzled) entry.keywords.set({"swizzled", true});
  return entry;
}

}  // namespace

Settings choose_scaled(const Machine& machine, const ScaledProblem& problem) {
  if (!problem.is_micro())
    return settings_of(machine, problem, choose_for_sums(machine, problem, problem.a, problem.b), Expand::none);
  const DType wide = problem.wide();
  const bool has_wgmma = machine.has_wgmma && !problem.mixes_halves();
  if (std::min(problem.m, problem.n) > (has_wgmma ? most_fused_lines_with_wgmma : most_fused_lines) &&
      !problem.mixes_halves())
    return settings_of(machine, problem, choose_for_sums(machine, problem, wide, wide), Expand::both);
  const std::int64_t left = swaps(problem) ? problem.n : problem.m, right = swaps(problem) ? problem.m : problem.n;
  const bool is_brief =
      right <= few_lines || (right <= 2 * few_lines && left * problem.k * problem.batch <= few_elements);
  return has_wgmma && !is_brief ? settings_of(machine, problem, choose_for_left(machine, problem), Expand::right)
                                : settings_of(machine, problem, choose_for_operands(machine, problem), Expand::none);
}

std::vector<Description> scaled_configurations(const Machine& machine) {
  using enum ScaleMode;
  constexpr std::int64_t few = 16, some = 48, many = 1 << 15, shallow = 256;
  const auto sized = [](ScaleMode mode, std::int64_t m, std::int64_t n, DType a, DType b, DType scale = f32) {
    return ScaledProblem{.mode = mode,
                         .m = m,
                         .n = n,
                         .k = m == many ? many : shallow,
                         .a = a,
                         .b = b,
                         .a_scale = scale,
                         .b_scale = scale};
  };
  ScaledProblem fast = sized(row, many, many, e4m3, e4m3), swizzled = sized(mx32, some, many, e5m2, e2m1, e8m0);
  fast.fast_accum = swizzled.swizzled = swizzled.batched = true;
  swizzled.batch = 2;
  return {describe(machine, fast),
          describe(machine, sized(row, many, many, i8, i8)),
          describe(machine, sized(row, some, some, e4m3, e5m2), 1),
          describe(machine, sized(row, few, many, f16, i8)),
          describe(machine, sized(block128, many, many, e4m3, e4m3)),
          describe(machine, sized(block128, few, many, bf16, e4m3)),
          describe(machine, sized(mx32, few, many, e4m3, e4m3, e8m0)),
          describe(machine, swizzled),
          describe(machine, sized(nv16, few, many, e2m1, e2m1, e4m3)),
          describe(machine, sized(nv16, few, many, f16, e2m1, e4m3))};
}

}  // namespace kiln::ops
