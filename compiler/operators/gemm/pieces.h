// Parts of a tiled product's kernel, for any operator that multiplies.
#pragma once

#include <kiln/language.h>

#include <functional>

namespace kiln::ops {

/// A block's share of the output, and how it works through K.
struct Tiling {
  int m = 0, n = 0, k = 0, stages = 0, threads = 0;
  /// Whether the block forms the transposed product, which puts a few rows of A on the instructions' short side.
  bool swapped = false;

  /// Reads `block_m`, `block_n`, `block_k`, `stages`, `threads` and `swap`.
  static Tiling read(const Params& p);

  /// The accumulator for an {m, n} part of the output.
  Tile accumulator(DType type) const;
  /// `sums += a b`, for `a` {m, k} and `b` {k, n}.
  void multiply(const Tile& a, const Tile& b, const Tile& sums, GemmOptions options = {}) const;
  /// Calls `body(element, row, column)` for each element of an accumulator, in parallel.
  void for_each(const Tile& sums, const std::function<void(Value, Value, Value)>& body) const;
};

}  // namespace kiln::ops
