// Describes a function of a few sizes by boxes, within each of which its numbers are linear in every size.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace kiln::ops {

/// The function's value. Only samples of one `form` can share a box, and they have equally many `numbers`.
struct Sample {
  std::vector<std::int64_t> form;
  std::vector<std::uint64_t> numbers;
};

struct Piece {
  std::vector<std::int64_t> box;  // the first and the last value of each size, which goes in steps of its period
  /// Each number has become its factors, modulo 2^64. Factor i goes with size / period for the sizes whose bits are
  /// set in i.
  Sample sample;
};

struct Range {
  std::int64_t last = 0;
  /// Each value up to here is tried. Beyond it, a box is trusted if both ends and a doubling series between them agree.
  std::int64_t tried = 0;
  /// Values with different remainders by it share no box. That suits a function whose form repeats.
  std::int64_t period = 1;
};

/// The boxes that cover all sizes from 0 to their `last`, sorted by each size's remainder and then its value. The
/// function may throw, to give up.
std::vector<Piece> fit_pieces(const std::vector<Range>& ranges,
                              const std::function<Sample(const std::vector<std::int64_t>& sizes)>& function);

}  // namespace kiln::ops
