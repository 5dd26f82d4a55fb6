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
/// Each 128 of K are four words for each of the four lanes that share a row of a tensor core's operand. Those take
/// turns at pairs of K, and a word holds four pairs: the first codes in its low half, and the second in its high half.
constexpr int block_depth = 128, line_words = line_depth / 8;

/// Where pair `p` of a line stands.
inline Value word_of_pair(Value p) { return p / 64 * 16 + p % 4 * 4 + p / 16 % 4; }
inline Value shift_of_pair(Value p) { return p / 4 % 4 * 4; }
/// The inverse, for one of a line's nibbles.
inline Value code_at(Value place) {
  return place / 128 * 128 + place / 8 % 4 * 32 + place % 4 * 8 + place / 32 % 4 * 2 + place / 4 % 2;
}

/// A code becomes a `bf16` as 128 more than itself, and above this a zero point plus 128 might not be one. Such a group
/// is stored mirrored: with the codes 15 - code and the scale's negative, so that its zero point is 15 - zero.
constexpr int greatest_zero = 128;

/// The parts of the bytes. They follow each other without a gap. Scales beyond K and N are zero.
struct PackedParts {
  explicit PackedParts(const PackedWeights& weights);

  TensorView codes;                 // `u32` (steps, N, 32)
  TensorView scales;                // (2 steps, N rounded up to 16, times the scales in 128 of K)
  std::optional<TensorView> zeros;  // `u8`, like the scales
  std::optional<TensorView> rows;   // `i32` (K): the row of the source that each holds
};

void check_packed_bytes(const Checks& check, std::string_view name, const TensorView& bytes,
                        const PackedFormat& format);

/// `codes`, `scale`, `has_zeros` and `span`, which is how many of K one stored scale stands for.
Settings settings_of(const PackedFormat& format);

}  // namespace kiln::ops
