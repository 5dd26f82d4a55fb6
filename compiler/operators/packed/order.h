// The order of packed weights, in version 1. Stored files depend on it.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/checks.h>
#include <kiln/ops/define/settings.h>
#include <kiln/ops/packed.h>

#include <optional>

namespace kiln::ops {

constexpr std::int64_t longest_side = 1 << 28;

/// A column's codes lie in lines of 256 of K, and the lines of all columns for one such step lie together.
constexpr int line_depth = 256;
/// Each 128 of K are four runs, one for each lane of those that share a row of a tensor core's operand.
constexpr int block_depth = 128;

/// Where code `k` stands in its line, and the inverse. Lanes take turns at pairs of K.
inline Value place_of_code(Value k) { return k / 128 * 128 + k / 2 % 4 * 32 + k / 8 % 16 * 2 + k % 2; }
inline Value code_at(Value place) { return place / 128 * 128 + place / 2 % 16 * 8 + place / 32 % 4 * 2 + place % 2; }

/// A zero point above this could not be taken off exactly for nothing. Its group is stored mirrored: with the codes
/// 15 - code and the scale's negative, so that its zero point is 15 - zero.
constexpr int greatest_zero = 120;

/// The parts of the bytes. They follow each other without a gap. Scales beyond K and N are zero.
struct PackedParts {
  explicit PackedParts(const PackedWeights& weights);

  TensorView codes;                 // (steps, N, 256)
  TensorView scales;                // (2 steps, N rounded up to 16, times the scales in 128 of K)
  std::optional<TensorView> zeros;  // `u8`, like the scales
  std::optional<TensorView> rows;   // `i32` (K): the row of the source that each holds
};

void check_packed_bytes(const Checks& check, std::string_view name, const TensorView& bytes,
                        const PackedFormat& format);

/// `codes`, `scale`, `has_zeros` and `span`, which is how many of K one stored scale stands for.
Settings settings_of(const PackedFormat& format);

}  // namespace kiln::ops
