// How a block reads and writes its rows.
#pragma once

#include <kiln/language.h>

#include <functional>
#include <optional>

#include "rowwise/kernels.h"

namespace kiln::ops {

/// The rows that a block serves, in tiles of `lines` by `width`. A tile holds whole rows, which are then read once. In
/// the looped form it holds a chunk of one long row, folded so that each warp can reduce a line by itself. The first
/// `kept` chunks then wait in shared memory, and the others are read again, the latest first, while L2 still has them.
/// Where a row is split, each block has one chunk. Of a row in a flat tensor, the tiles hold the whole pieces of 16
/// bytes, and a small tile holds the edges around them.
class Rows {
 public:
  /// Declares the arguments, up to `eps`.
  Rows(const Params& p, bool weighted);

  Value length() const { return length_; }
  Tile new_statistic(const char* name) const { return fragment(f32, {lines_}, {.name = name}); }
  Loop<1> each_line() const { return parallel(lines_); }

  /// Calls `visit` with each tile, in f32, and with `padding` outside a row. In `Phase::writing` it calls `recall`
  /// instead, with tiles of the chunks' two statistics, which are `padding` and 0 past the last.
  void read(double padding, const std::function<void(Tile)>& visit,
            const std::function<void(Tile, Tile)>& recall) const;
  /// For each line, the reduction of `statistic` over the lines of its row.
  Tile merged(void (*reduce)(const Tile&, const Tile&, int, Here), Tile statistic) const;
  /// In `Phase::measuring`, stores the chunk's statistics and returns true.
  bool keep(const Tile& first, const Tile& second) const;
  /// Writes `result(x, line, weight)` for each element x, where `weight()` loads that of its column.
  using Result = std::function<Value(Value, Value, const std::function<Value()>&)>;
  void write(const Result& result) const;

 private:
  Tile new_tile(DType type, const char* name) const { return fragment(type, {lines_, width_}, {.name = name}); }
  Value chunks() const { return ceil_div(ceil_div(length_, width_), lines_); }
  Value row(Value line) const { return looped_ ? first_ : first_ + line; }
  Value place(Value chunk, Value line, Value j) const { return looped_ ? (chunk * lines_ + line) * width_ + j : j; }
  std::optional<FragmentLayout> edge_layout(int warps) const;
  /// Of a row in flat x, or else in flat out.
  Value start(bool of_x, Value line) const;
  /// How many of a row's elements come before those that the tiles hold, and how many these are.
  Value head(Value line) const;
  Value body(Value line) const;
  Element element(bool of_x, Value chunk, Value line, Value j) const;
  /// -1 where the tile of edges holds nothing.
  Value edge_column(Value line, Value j) const;
  Element edge(bool of_x, Value line, Value j) const;
  Tile load(Value chunk) const;

  int lines_, width_, kept_, skews_;
  bool looped_;
  Phase phase_;
  Tensor x_, weight_, out_, statistics_;
  Value rows_, length_, first_, chunk_;
  Value lead_, x_pitch_, out_pitch_;
  Tile held_, edges_;
  std::optional<Tile> early_weight_;
};

}  // namespace kiln::ops
