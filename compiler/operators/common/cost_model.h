// Estimates how long a tiled product takes, so that operators can compare tiles. Times are in cycles of one SM.
#pragma once

#include <kiln/device.h>
#include <kiln/dtype.h>
#include <kiln/view.h>

#include <cstdint>

namespace kiln::ops {

/// What heuristics know of a device.
struct Machine {
  int version = 0;      // 75 for sm_75
  bool hopper = false;  // sm_90a
  int sms = 0;
  int shared_per_block = 0, shared_per_sm = 0;  // bytes

  static Machine of(const Device& device);
  bool operator==(const Machine&) const = default;
};

/// `batch` products of (m, k) by (k, n).
struct Product {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  /// Of one element in memory.
  int a_bits = 16, b_bits = 16, out_bits = 16;
  /// Multiply-adds of one SM in a cycle: see `multiply_rate`.
  double rate = 0;
  /// The share of the operands' 128-byte pieces that lie across two cache lines, and so cost two requests.
  double straddling = 0;
};

/// That share for a matrix.
double straddling_of(const TensorView& matrix);
/// Whether its rows start at multiples of 16 bytes.
bool has_aligned_rows(const TensorView& matrix);

struct TileShape {
  int m = 0, n = 0, k = 0, threads = 0;
};

/// Who adds up the parts of a split K.
enum class Merge : std::uint8_t { last_block, second_launch };

/// The multiply-adds that one SM does in a cycle on operands of `type`. `tf32` matters for `f32` only.
double multiply_rate(const Machine& machine, DType type, bool tf32 = false);

/// The time of the whole product, with K cut into `splits` parts that are merged through memory. It counts whole waves
/// of tiles, each bound by the tensor cores, shared memory or L2, and all together by DRAM.
double estimate_cycles(const Machine& machine, const Product& product, const TileShape& tile, int splits = 1,
                       Merge merge = Merge::last_block);

/// How many stages of `stage_bytes` fit in a block's shared memory beside `other_bytes`: from 1 to `most`.
int stages_that_fit(const Machine& machine, int stage_bytes, int other_bytes, int most);

}  // namespace kiln::ops
