// Parts of a tiled product's kernel, for any operator that multiplies.
#pragma once

#include <kiln/language.h>

#include <functional>
#include <vector>

namespace kiln::ops {

/// A block's share of the output, and how it works through K.
struct Tiling {
  int m = 0, n = 0, k = 0, stages = 0, threads = 0;
  /// Whether the block forms the transposed product, which puts a few rows of A on the instructions' short side.
  bool swapped = false;
  /// If not 0, the tile's columns are by turns this many gates and their partners, and each pair gives one result.
  int gate_run = 0;

  struct Run {
    int place, partner, result;  // where it starts in the tile; 0 or 1; its first result
  };

  /// Reads `block_m`, `block_n`, `block_k`, `stages`, `threads`, `swap` and `gate_run`.
  static Tiling read(const Params& p);

  /// The columns of the output that a block has.
  int results() const { return gate_run > 0 ? n / 2 : n; }
  std::vector<Run> gate_runs() const;

  /// The accumulator for an {m, n} part of the output.
  Tile accumulator(DType type) const;
  /// `sums += a b`, for `a` {m, k} and `b` {k, n}.
  void multiply(const Tile& a, const Tile& b, const Tile& sums, GemmOptions options = {}) const;
  /// Calls `body(element, row, column)` for each element of an accumulator, in parallel.
  void for_each(const Tile& sums, const std::function<void(Value, Value, Value)>& body) const;
  /// The same for each result, with its one or two sums.
  void for_each_result(const Tile& sums,
                       const std::function<void(const std::vector<Value>&, Value, Value)>& body) const;
};

}  // namespace kiln::ops
