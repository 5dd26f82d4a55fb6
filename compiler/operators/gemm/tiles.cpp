#include "compiler/operators/gemm/tiles.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

namespace kiln::ops {
namespace {

// A tile as the instructions see it. `depth` is its bytes along K, and `stages` an upper limit.
struct Row {
  int rows, columns, depth, threads, stages;
  bool may_split = true;  // few do, since a split tile is one more kernel to compile

  bool operator==(const Row&) const = default;
};

constexpr int narrow = 16;  // the columns of the only tiles for an output with no more rows, or columns
constexpr int fitted = 0;   // stands for the width that suits N

// On sm_90a a block takes all the shared memory, so that no two of a short grid share an SM while others idle.
constexpr auto hopper_tiles = std::to_array<Row>({{128, 256, 128, 256, 4},
                                                  {128, fitted, 128, 256, 5, false},
                                                  {128, 128, 128, 256, 6},
                                                  {64, 128, 128, 128, 8, false},
                                                  {64, 64, 256, 128, 6},
                                                  {64, narrow, 256, 128, 10},
                                                  {128, narrow, 256, 128, 6, false}});
// Those of these that fill the waves best for a given N and K join them.
constexpr auto more_hopper_tiles = std::to_array<Row>({{128, 224, 128, 256, 5, false},
                                                       {128, 208, 128, 256, 5, false},
                                                       {128, 192, 128, 256, 5, false},
                                                       {128, 176, 128, 256, 5, false},
                                                       {128, 160, 128, 256, 5, false},
                                                       {128, 144, 128, 256, 6, false},
                                                       {128, 112, 128, 256, 6, false},
                                                       {128, 96, 128, 256, 7, false},
                                                       {256, 160, 128, 256, 4, false},
                                                       {128, 320, 128, 256, 3, false},
                                                       {192, 192, 128, 384, 4, false},
                                                       {64, 192, 128, 128, 6, false},
                                                       {64, 96, 128, 128, 8, false}});
constexpr auto ampere_tiles = std::to_array<Row>({{128, 256, 128, 256, 3},
                                                  {128, 128, 64, 128, 4},
                                                  {64, 128, 128, 128, 3, false},
                                                  {64, 64, 128, 128, 4},
                                                  {64, narrow, 256, 128, 4}});
// For 99 KB of shared memory.
constexpr auto ada_tiles = std::to_array<Row>({{128, 256, 64, 256, 4},
                                               {128, 128, 64, 128, 3},
                                               {64, 128, 64, 128, 4, false},
                                               {64, 64, 128, 128, 3},
                                               {64, narrow, 256, 128, 4}});
constexpr auto turing_tiles = std::to_array<Row>({{128, 256, 64, 256, 2},
                                                  {128, 128, 64, 128, 2},
                                                  {64, 128, 64, 128, 2, false},
                                                  {64, 64, 128, 128, 2},
                                                  {64, narrow, 256, 128, 2}});
// For products without tensor cores, and for f64, whose sums take two registers each.
constexpr auto scalar_tiles =
    std::to_array<Row>({{128, 128, 64, 256, 3}, {64, 64, 64, 128, 4}, {64, narrow, 128, 128, 4}});
constexpr auto double_tiles =
    std::to_array<Row>({{128, 64, 128, 256, 3}, {64, 64, 128, 128, 3}, {64, narrow, 256, 128, 3}});

// A candidate later in its list, or a split one, must win by this much.
constexpr double later_margin = 0.98, split_margin = 0.95;

bool is_scalar(const Machine& machine, const GemmProblem& problem) {
  if (problem.a == f32) return !problem.tf32 || machine.version < 80;
  return problem.a == bf16 && machine.version < 80;
}

std::span<const Row> rows_for(const Machine& machine, const GemmProblem& problem) {
  if (problem.a == f64) return double_tiles;
  if (is_scalar(machine, problem)) return scalar_tiles;
  const std::span<const Row> rows = machine.hopper                           ? std::span<const Row>(hopper_tiles)
                                    : machine.version < 80                   ? turing_tiles
                                    : machine.shared_per_block < (128 << 10) ? ada_tiles
                                                                             : ampere_tiles;
  // fp8 needs a second accumulator, and an operand that wgmma cannot read in place needs registers or a copy.
  const bool in_place =
      bit_width(problem.a) == 16 || (bit_width(problem.a) > 4 && problem.a_along_k && problem.b_along_k);
  const bool crowded = problem.a == e4m3 || problem.a == e5m2 || (machine.hopper && !in_place);
  return crowded ? rows.subspan(machine.hopper ? 2 : 1) : rows;
}

// The width between the two largest tiles' that pads N least. Rows of B that run along N want whole swizzled lines.
int fitted_width(const GemmProblem& problem) {
  if (!problem.b_along_k) return 192;
  return std::ranges::min({240, 224, 208, 192, 176, 160}, {},
                          [&](int width) { return (width - problem.n % width) % width; });
}

bool is_swapped(const Machine& machine, const GemmProblem& problem, const Row& row) {
  if (row.columns == narrow) return problem.m <= narrow;
  // wgmma can take its left operand from registers, but reads a right one that is not 16 bits wide only along K.
  const bool uses_wgmma = machine.hopper && problem.a != f64 && !is_scalar(machine, problem);
  return uses_wgmma && bit_width(problem.a) != 16 && problem.a_along_k && !problem.b_along_k;
}

GemmChoice choice_of(const Machine& machine, const GemmProblem& problem, const Row& row) {
  const bool swapped = is_swapped(machine, problem, row);
  constexpr int staging_bytes_per_thread = 64;
  const int columns = row.columns == fitted ? fitted_width(problem) : row.columns;
  const int stages = stages_that_fit(machine, (row.rows + columns) * row.depth,
                                     machine.hopper ? row.threads * staging_bytes_per_thread : 0, row.stages);
  return {
      {swapped ? columns : row.rows, swapped ? row.rows : columns, row.depth * 8 / bit_width(problem.a), row.threads},
      stages,
      swapped};
}

double cycles_of(const Machine& machine, const GemmProblem& problem, const GemmChoice& choice) {
  const int bits = bit_width(problem.a);
  Product product = {problem.m,
                     problem.n,
                     problem.k,
                     problem.batch,
                     bits,
                     bits,
                     bit_width(problem.out),
                     multiply_rate(machine, problem.a, problem.tf32),
                     problem.straddling};
  TileShape tile = choice.tile;
  if (choice.swapped) {
    std::swap(product.m, product.n);
    std::swap(tile.m, tile.n);
  }
  return estimate_cycles(machine, product, tile, choice.splits);
}

std::vector<Row> rows_that_suit(const Machine& machine, const GemmProblem& problem) {
  const bool is_skinny = std::min(problem.m, problem.n) <= narrow;
  std::vector<Row> rows;
  std::ranges::copy_if(rows_for(machine, problem), std::back_inserter(rows),
                       [&](const Row& row) { return (row.columns == narrow) == is_skinny; });

  return rows;
}

// The most parts worth cutting K into: enough to fill the SMs once.
int most_splits(const Machine& machine, const GemmProblem& problem, const TileShape& tile) {
  constexpr int least_steps = 4;  // of one part
  const double tiles = std::ceil(1.0 * problem.m / tile.m) * std::ceil(1.0 * problem.n / tile.n) * problem.batch;
  return static_cast<int>(std::min(machine.sms / std::max(tiles, 1.0), 1.0 * problem.k / tile.k / least_steps));
}

// With few rows the time is that of reading B, which is least when each SM streams one equal share of it.
std::optional<GemmChoice> one_tile_each(const Machine& machine, const GemmProblem& problem) {
  constexpr int rows = 64, narrowest = 48, widest = 128;
  const double width = 8 * std::ceil(static_cast<double>(problem.n) / machine.sms / 8);
  const bool applies = machine.hopper && problem.m <= rows && problem.batch == 1 && problem.b_along_k &&
                       bit_width(problem.a) == 16 && width >= narrowest && width <= widest;
  if (!applies) return std::nullopt;
  return choice_of(machine, problem, {problem.m <= narrow ? narrow : rows, static_cast<int>(width), 256, 128, 8});
}

// What is compiled once: a tile, whole or split.
struct Form {
  Row row;
  bool is_split = false;
};

struct Estimate {
  GemmChoice choice;
  double cycles = std::numeric_limits<double>::max();
};

Estimate estimate(const Machine& machine, const GemmProblem& problem, const Form& form) {
  GemmChoice choice = choice_of(machine, problem, form.row);
  if (!form.is_split) return {choice, cycles_of(machine, problem, choice)};
  Estimate best;
  for (choice.splits = most_splits(machine, problem, choice.tile); choice.splits > 1; choice.splits /= 2) {
    const double cycles = cycles_of(machine, problem, choice) / split_margin;
    if (cycles < best.cycles) best = {choice, cycles};
  }
  return best;
}

// The few forms that together serve every M best, for the problem's N and K.
std::vector<Form> shortlist(const Machine& machine, GemmProblem problem, const std::vector<Form>& forms) {
  constexpr std::size_t most_forms = 7;
  constexpr auto samples =
      std::to_array({32,   64,   96,   128,  192,  256,  320,  384,  448,  512,  640,  768,  896,
                     1024, 1152, 1280, 1536, 1792, 2048, 2304, 2560, 3072, 3584, 4096, 6144, 8192});
  using Costs = std::array<double, samples.size()>;
  std::vector<Costs> costs(forms.size());
  for (std::size_t sample = 0; sample < samples.size(); ++sample) {
    problem.m = samples[sample];
    for (std::size_t form = 0; form < forms.size(); ++form)
      costs[form][sample] = std::log(estimate(machine, problem, forms[form]).cycles);
  }
  // The best for the most rows, and for the fewest, are always among them.
  const std::size_t for_fewest =
      std::ranges::min_element(costs, {}, [](const Costs& each) { return each[0]; }) - costs.begin();
  std::vector<std::size_t> taken = {0};
  Costs least = costs[0];
  const auto take = [&](std::size_t form) {
    std::ranges::transform(least, costs[form], least.begin(), std::ranges::min);
    taken.push_back(form);
  };
  if (for_fewest != 0) take(for_fewest);
  const auto gain = [&](const Costs& other) {
    return std::inner_product(least.begin(), least.end(), other.begin(), 0.0, std::plus(),
                              [](double now, double then) { return std::max(now - then, 0.0); });
  };
  while (taken.size() < most_forms) {
    const auto best = std::ranges::max_element(costs, {}, gain);
    if (gain(*best) == 0) break;
    take(best - costs.begin());
  }
  std::ranges::sort(taken);
  std::vector<Form> kept;
  std::ranges::transform(taken, std::back_inserter(kept), [&](std::size_t form) { return forms[form]; });
  return kept;
}

std::vector<Form> forms_for(const Machine& machine, const GemmProblem& problem) {
  std::vector<Form> forms;
  for (const Row& row : rows_that_suit(machine, problem)) {
    forms.push_back({row});
    if (row.may_split) forms.push_back({row, /*is_split=*/true});
  }
  // A producer without TMA needs the registers that the tallest tiles take.
  if (forms.front().row != hopper_tiles.front() || !problem.aligned) return forms;
  std::erase_if(forms, [](const Form& form) { return form.row.columns == fitted; });
  for (const Row& row : more_hopper_tiles) {
    // Rows of B that run along N want whole swizzled lines.
    if (problem.b_along_k || row.columns % 64 == 0) forms.push_back({row});
  }
  return shortlist(machine, problem, forms);
}

// Calls `make` unless this thread has lately done so for the same arguments.
template <class Result, Result (*make)(const Machine&, const GemmProblem&)>
const Result& remembered(const Machine& machine, const GemmProblem& problem) {
  struct Answer {
    Machine machine;
    GemmProblem problem;
    Result result;
  };
  constexpr int bits = 8;
  thread_local const auto recent = std::make_unique<std::array<Answer, 1 << bits>>();
  const std::uint64_t mixed = (problem.m * std::uint64_t{8191} + problem.n) * 131071 + problem.k;
  Answer& answer = (*recent)[mixed * 0x9E3779B97F4A7C15 >> (64 - bits)];
  if (answer.problem != problem || answer.machine != machine) answer = {machine, problem, make(machine, problem)};
  return answer.result;
}

GemmChoice search(const Machine& machine, const GemmProblem& problem) {
  if (const std::optional<GemmChoice> streaming = one_tile_each(machine, problem)) return *streaming;
  GemmProblem any_rows = problem;
  any_rows.m = problem.m <= narrow ? narrow : narrow + 1;
  Estimate best;
  for (const Form& form : remembered<std::vector<Form>, forms_for>(machine, any_rows)) {
    const Estimate next = estimate(machine, problem, form);
    if (next.cycles < best.cycles * later_margin) best = next;
  }
  return best.choice;
}

}  // namespace

Settings GemmChoice::placement() const {
  return {{"splits", splits},
          {"cluster_m", cluster_m},
          {"cluster_n", cluster_n},
          {"merge_in_cluster", merge_in_cluster},
          {"warm_trips", warm_trips}};
}

Settings GemmChoice::settings() const {
  return Settings{{"block_m", tile.m}, {"block_n", tile.n},       {"block_k", tile.k},
                  {"stages", stages},  {"threads", tile.threads}, {"swap", swapped}} +
         placement();
}

std::vector<GemmChoice> gemm_candidates(const Machine& machine, const GemmProblem& problem) {
  std::vector<GemmChoice> choices;
  for (const Row& row : rows_that_suit(machine, problem)) choices.push_back(choice_of(machine, problem, row));
  return choices;
}

GemmChoice choose_gemm(const Machine& machine, const GemmProblem& problem) {
  return remembered<GemmChoice, search>(machine, problem);
}

}  // namespace kiln::ops
