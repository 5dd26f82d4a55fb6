#include "compiler/operators/common/cost_model.h"

#include <algorithm>
#include <cmath>

#include "compiler/targets/target.h"

namespace kiln::ops {
namespace {

// Bytes in a cycle.
constexpr double shared_rate = 128;      // of one SM
constexpr double l2_rate_alone = 60;     // into one SM
constexpr double l2_rate_together = 44;  // into each SM when all load
constexpr double dram_rate = 13;         // for each SM of the GPU
constexpr double store_rate = 48;        // out of one SM's accumulators

// Cycles.
constexpr double launch_cost = 3000;  // until the first tile's operands have arrived
constexpr double tile_cost = 400;     // draining one tile's gemms and starting the next
constexpr double merge_cost = 3000;   // the round trips of a split's counter and parts

constexpr int barrier_bytes = 1024;

double whole(double total, double part) { return std::ceil(total / part); }

// The sum of two costs that mostly, but never wholly, hide each other.
double overlapped(double first, double second) { return std::max(first, second) + 0.12 * std::min(first, second); }

}  // namespace

Machine Machine::of(const Device& device) {
  const compiler::Target target = compiler::Target::named(device.arch());
  return {target.version, target.hopper, device.sm_count(), target.shared_per_block, target.shared_per_sm};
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

double estimate_cycles(const Machine& machine, const Product& product, const TileShape& tile, int splits) {
  const auto [m, n, k, batch, a_bits, b_bits, out_bits, rate] = product;
  const double blocks = whole(m, tile.m) * whole(n, tile.n) * batch * splits;
  const double waves = whole(blocks, machine.sms), steps = whole(whole(k, tile.k), splits);
  const double a_bytes = tile.m * tile.k * a_bits / 8.0, b_bytes = tile.n * tile.k * b_bits / 8.0;

  // Each warpgroup's 64 rows read all of B. Elsewhere the warps form a square, and each reads its own rows and columns.
  const double read =
      machine.hopper ? a_bytes + b_bytes * whole(tile.m, 64) : 2 * std::sqrt(a_bytes * b_bytes * tile.threads / 32);
  const double multiplying = std::max(1.0 * tile.m * tile.n * tile.k / rate, read / shared_rate);
  const double busy = std::clamp(blocks / machine.sms, 1e-3, 1.0);
  const double loading = (a_bytes + b_bytes) / std::min(l2_rate_alone, l2_rate_together / busy);
  const double storing = tile.m * tile.n * (splits > 1 ? 32 : out_bits) / 8.0 / store_rate;
  const double on_sms = waves * (steps * overlapped(multiplying, loading) + storing + tile_cost);

  const double in_dram = (1.0 * m * k * a_bits + 1.0 * k * n * b_bits) * batch / 8 / (dram_rate * machine.sms);
  const double merging = splits > 1 ? merge_cost + 4.0 * splits * tile.m * tile.n / store_rate : 0;
  return launch_cost + overlapped(on_sms, in_dram) + merging;
}

int stages_that_fit(const Machine& machine, int stage_bytes, int other_bytes, int most) {
  return std::clamp((machine.shared_per_block - barrier_bytes - other_bytes) / std::max(stage_bytes, 1), 1, most);
}

}  // namespace kiln::ops
