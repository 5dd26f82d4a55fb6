#include "common/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace kiln::ops {
namespace {

// The figures are fitted to 1,100 timings of 52 shapes on an H100, which they predict to about 6%.

// Bytes in a cycle.
constexpr double shared_rate = 155;  // of one SM
constexpr double l2_rate = 75;       // into one SM, in whole cache lines
constexpr double merge_rate = 24;    // of the parts of a split, from a cluster's other SMs
constexpr double dram_rate = 11.7;   // for each SM of the GPU
constexpr double store_rate = 29.5;  // out of one SM's accumulators

// Cycles.
constexpr double launch_cost = 3240;  // until the first tile's operands have arrived
constexpr double tile_cost = 340;     // draining one tile's gemms and starting the next
constexpr double merge_cost = 2000;   // the barriers around a merge in a cluster

// Shares.
constexpr double straddling_cost = 1.8;  // on top, for a piece that lies across two cache lines
constexpr double unhidden = 0.6;         // of a step's gemms, which the expansion of the next operand does not overlap
constexpr double power_cost = 0.17;      // of the time in shared memory, as which the clock falls when all SMs are busy

constexpr int barrier_bytes = 1024;
constexpr int least_paired_tile = 128 * 128;
constexpr int most_unpaired = 12;  // a longer odd row of blocks is rounded up to whole clusters

std::int64_t pitch_bits(const TensorView& matrix) {
  return std::max(matrix.stride(-1), matrix.stride(-2)) * bit_width(matrix.dtype());
}

double whole(double total, double part) { return std::ceil(total / part); }

// The sum of two costs that mostly, but never wholly, hide each other.
double overlapped(double first, double second) { return std::max(first, second) + 0.1 * std::min(first, second); }

// The compiler's own choice of a cluster: two neighbours fetch their common operand, the larger, only once.
void pair_up(const Machine& machine, const Product& product, GemmChoice& choice) {
  const TileShape& tile = choice.tile;
  const bool shares_b = tile.n * product.b_bits >= tile.m * product.a_bits;
  const double neighbours = shares_b ? whole(product.m, tile.m) : whole(product.n, tile.n);
  const bool pays = machine.has_wgmma && (tile.m * tile.n >= least_paired_tile || product.straddling > 0);
  choice.cluster_m = choice.cluster_n = 1;
  if (pays && (std::fmod(neighbours, 2) == 0 || (choice.splits == 1 && neighbours > most_unpaired)))
    (shares_b ? choice.cluster_m : choice.cluster_n) = 2;
}

// The cycles of one step along K, and those of them in which shared memory is busy.
std::pair<double, double> step_cycles(const Machine& machine, const Product& product, const GemmChoice& choice) {
  const TileShape& tile = choice.tile;
  const double a_bytes = tile.m * product.a_bits / 8.0 * tile.k, b_bytes = tile.n * product.b_bits / 8.0 * tile.k;
  // What lies out of range is not loaded.
  const double from_l2 = a_bytes * std::min(1.0 * product.m / tile.m, 1.0) / choice.cluster_n +
                         b_bytes * std::min(1.0 * product.n / tile.n, 1.0) / choice.cluster_m;
  const double loading = from_l2 * (1 + straddling_cost * product.straddling) / l2_rate;
  // Each warpgroup's 64 rows read all of B. Elsewhere the warps form a square, and each reads its own rows and columns.
  const double read =
      machine.has_wgmma ? a_bytes + b_bytes * whole(tile.m, 64) : 2 * std::sqrt(a_bytes * b_bytes * tile.threads / 32);
  const double in_shared = (read + a_bytes + b_bytes) / shared_rate;
  const double multiplying = 1.0 * tile.m * tile.n * tile.k / product.rate;
  const double expanding = product.expanding * tile.m * tile.k + unhidden * multiplying;
  return {std::max({multiplying, expanding, in_shared, loading}), in_shared};
}

}  // namespace

double multiply_rate(const Machine& machine, DType type, bool tf32) {
  const bool datacentre = machine.version == 80 || machine.version == 90;
  const double half = machine.has_wgmma ? 2048 : datacentre ? 1024 : 512;
  if (type == f64) return datacentre ? 64 : 2;
  if (type == f32) return tf32 && machine.version >= 80 ? half / 2 : machine.version <= 80 ? 64 : 128;
  if (type == bf16 && machine.version < 80) return 64;
  const bool native_fp8 = machine.has_wgmma || machine.version == 89;
  return bit_width(type) <= 8 && (is_integer(type) || native_fp8) ? 2 * half : half;
}

bool has_aligned_rows(const TensorView& a, const TensorView& b) {
  constexpr int bytes = 16;
  const auto address = [](const TensorView& matrix) { return reinterpret_cast<std::uintptr_t>(matrix.data()); };
  return (address(a) | address(b)) % bytes == 0 && (pitch_bits(a) | pitch_bits(b)) % (8 * bytes) == 0;
}

double straddling_of(const TensorView& a, const TensorView& b) {
  constexpr std::int64_t line_bits = 1024;
  const auto within = static_cast<double>(std::gcd(pitch_bits(a), line_bits) + std::gcd(pitch_bits(b), line_bits));
  return has_aligned_rows(a, b) ? 1 - within / (2 * line_bits) : 0;
}

int sms_for_merges(const Machine& machine) { return machine.sms * 28 / 33; }

Waves::Waves(const Machine& machine, const Product& product, const GemmChoice& choice)
    : down(whole(product.m, choice.tile.m)), across(whole(product.n, choice.tile.n)) {
  const int tall = std::max(choice.cluster_m, 1), wide = std::max(choice.cluster_n, 1);
  cluster = choice.merge_in_cluster ? choice.splits : tall * wide;
  blocks = whole(down, tall) * whole(across, wide) * product.batch * cluster;
  // A cluster lies in one group of SMs, and an H100's groups have room for 120 or 112 blocks in clusters of four.
  const int usable = cluster <= 2              ? machine.sms
                     : choice.merge_in_cluster ? sms_for_merges(machine)
                                               : machine.sms * 30 / 33;
  const double slots = std::max(usable / cluster, 1) * cluster;
  full = std::max(whole(blocks, slots) - 1, 0.0);
  tail = blocks - full * slots;
}

double estimate_cycles(const Machine& machine, Product product, GemmChoice choice) {
  if (choice.swapped) {
    std::swap(product.m, product.n);
    std::swap(product.a_bits, product.b_bits);
    choice = choice.turned();
  }
  if (choice.cluster_m == 0) pair_up(machine, product, choice);
  const auto [step, in_shared] = step_cycles(machine, product, choice);
  const Waves waves(machine, product, choice);
  const double steps = whole(whole(product.k, choice.tile.k), choice.merge_in_cluster ? choice.splits : 1);
  const double elements = 1.0 * choice.tile.m * choice.tile.n;

  double last_wave = steps * step, merging = 0;
  if (choice.merge_in_cluster) {
    merging = (waves.full + 1) * (merge_cost + 4 * elements * (choice.splits - 1) / merge_rate);
  } else if (choice.splits > 1) {
    const SplitTime time = estimate_split({std::llround(waves.tail), waves.cluster, std::llround(steps),
                                           std::llround(step + 1), std::llround(4 * elements)},
                                          machine.sms, choice.splits);
    merging = time.adding;
    last_wave = time.whole - time.adding;
  }
  const double on_sms = waves.full * steps * step + last_wave +
                        (waves.full + 1) * (elements * product.out_bits / 8 / store_rate + tile_cost) +
                        power_cost * waves.blocks / machine.sms * steps * in_shared;
  const double operand_bits = (1.0 * product.m * product.a_bits + 1.0 * product.n * product.b_bits) * product.k;
  return launch_cost + overlapped(on_sms, operand_bits * product.batch / 8 / (dram_rate * machine.sms)) + merging;
}

void add_splits(const Machine& machine, const Product& product, GemmChoice choice, std::vector<GemmChoice>& choices) {
  constexpr double full_enough = 0.95;
  const double tail = Waves(machine, product, choice).tail;
  if (tail < 1 || tail > full_enough * machine.sms) return;
  const int filling = static_cast<int>(machine.sms / tail);
  const std::int64_t most = product.k / choice.tile.k / 2;
  int earlier = 0;
  for (const int parts : {filling / 4, filling / 2, filling * 3 / 4, filling, filling + 1}) {
    choice.splits = static_cast<int>(std::min<std::int64_t>(parts, most));
    if (std::exchange(earlier, choice.splits) != choice.splits && choice.splits > 1) choices.push_back(choice);
  }
}

GemmChoice cheapest_with_splits(const Machine& machine, const Product& product, const std::vector<GemmChoice>& whole) {
  constexpr double split_margin = 1.03;
  std::vector<GemmChoice> choices = whole;
  for (const GemmChoice& choice : whole) add_splits(machine, product, choice, choices);
  return cheapest(choices, [&](const GemmChoice& choice) {
    return estimate_cycles(machine, product, choice) * (choice.splits > 1 ? split_margin : 1);
  });
}

int staging_bytes(const Machine& machine, int threads) {
  constexpr int per_thread = 64;
  return machine.has_wgmma ? threads * per_thread : 0;
}

int stages_that_fit(const Machine& machine, int stage_bytes, int other_bytes, int most) {
  return std::clamp((machine.shared_per_block - barrier_bytes - other_bytes) / std::max(stage_bytes, 1), 1, most);
}

}  // namespace kiln::ops
