#include "compiler/operators/common/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/targets/target.h"

namespace kiln::ops {
namespace {

// The figures are fitted to 1,100 timings of 52 shapes on an H100, which they predict to about 6%.

// Bytes in a cycle.
constexpr double shared_rate = 155;  // of one SM
constexpr double l2_rate = 75;       // into one SM, in whole cache lines
constexpr double merge_rate = 12;    // of the parts of a split, into one SM
constexpr double dram_rate = 11.7;   // for each SM of the GPU
constexpr double store_rate = 29.5;  // out of one SM's accumulators

// Cycles.
constexpr double launch_cost = 3240;  // until the first tile's operands have arrived
constexpr double tile_cost = 340;     // draining one tile's gemms and starting the next
constexpr double merge_cost = 2150;   // zeroing a split's counters and their round trips, or a second launch
constexpr double part_cost = 130;     // waiting for each part

// Shares.
constexpr double straddling_cost = 1.8;  // on top, for a piece that lies across two cache lines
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

}  // namespace

Machine Machine::of(const Device& device) {
  const compiler::Target target = compiler::Target::named(device.arch());
  return {target.version, target.has_wgmma, device.sm_count(), target.shared_per_block, target.shared_per_sm};
}

double multiply_rate(const Machine& machine, DType type, bool tf32) {
  const bool datacentre = machine.version == 80 || machine.version == 90;
  const double half = machine.hopper ? 2048 : datacentre ? 1024 : 512;
  if (type == f64) return datacentre ? 64 : 2;
  if (type == f32) return tf32 && machine.version >= 80 ? half / 2 : machine.version <= 80 ? 64 : 128;
  if (type == bf16 && machine.version < 80) return 64;
  const bool native_fp8 = machine.hopper || machine.version == 89;
  return bit_width(type) <= 8 && (is_integer(type) || native_fp8) ? 2 * half : half;
}

double straddling_of(const TensorView& matrix) {
  constexpr std::int64_t line_bits = 1024;
  return 1 - static_cast<double>(std::gcd(pitch_bits(matrix), line_bits)) / line_bits;
}

bool has_aligned_rows(const TensorView& matrix) {
  constexpr int bytes = 16;
  return reinterpret_cast<std::uintptr_t>(matrix.data()) % bytes == 0 && pitch_bits(matrix) % (8 * bytes) == 0;
}

double estimate_cycles(const Machine& machine, const Product& product, const TileShape& tile, int splits, Merge merge) {
  const auto [m, n, k, batch, a_bits, b_bits, out_bits, rate, straddling] = product;
  const double a_bytes = tile.m * a_bits / 8.0 * tile.k, b_bytes = tile.n * b_bits / 8.0 * tile.k;
  double down = whole(m, tile.m), across = whole(n, tile.n);

  // What lies out of range is not loaded, and two neighbours fetch their common operand, the larger, only once.
  const double a_loaded = a_bytes * std::min(1.0 * m / tile.m, 1.0),
               b_loaded = b_bytes * std::min(1.0 * n / tile.n, 1.0);
  double from_l2 = a_loaded + b_loaded;
  double& paired = b_bytes >= a_bytes ? down : across;
  const bool may_pair = machine.hopper && (tile.m * tile.n >= least_paired_tile || straddling > 0) &&
                        (splits == 1 || merge == Merge::second_launch);
  if (may_pair && (std::fmod(paired, 2) == 0 || paired > most_unpaired)) {
    paired = 2 * whole(paired, 2);
    from_l2 -= (b_bytes >= a_bytes ? b_loaded : a_loaded) / 2;
  }
  const double blocks = down * across * batch * splits;
  const double loading = from_l2 * (1 + straddling_cost * straddling) / l2_rate;

  // Each warpgroup's 64 rows read all of B. Elsewhere the warps form a square, and each reads its own rows and columns.
  const double read =
      machine.hopper ? a_bytes + b_bytes * whole(tile.m, 64) : 2 * std::sqrt(a_bytes * b_bytes * tile.threads / 32);
  const double in_shared = (read + a_bytes + b_bytes) / shared_rate;
  const double step = std::max({1.0 * tile.m * tile.n * tile.k / rate, in_shared, loading});

  const double elements = 1.0 * tile.m * tile.n, storing = elements * (splits > 1 ? 32 : out_bits) / 8 / store_rate;
  const double waves = whole(blocks, machine.sms), steps = whole(whole(k, tile.k), splits);
  const double on_sms =
      waves * (steps * step + storing + tile_cost) + power_cost * blocks / machine.sms * steps * in_shared;

  const double in_dram = (1.0 * m * k * a_bits + 1.0 * k * n * b_bits) * batch / 8 / (dram_rate * machine.sms);
  const double mergers = merge == Merge::last_block ? 1 : std::max(1.0, machine.sms * splits / std::max(blocks, 1.0));
  const double merging = splits > 1 ? merge_cost + splits * (part_cost + 4 * elements / mergers / merge_rate) : 0;
  return launch_cost + overlapped(on_sms, in_dram) + merging;
}

int stages_that_fit(const Machine& machine, int stage_bytes, int other_bytes, int most) {
  return std::clamp((machine.shared_per_block - barrier_bytes - other_bytes) / std::max(stage_bytes, 1), 1, most);
}

}  // namespace kiln::ops
