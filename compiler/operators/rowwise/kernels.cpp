// Softmax and RMS normalisation. Each reads a row to find a statistic, and then writes it scaled by that.
#include <limits>
#include <string>
#include <vector>

#include "rowwise/kernels.h"

namespace kiln::ops {
namespace {

// The rows that a block serves, in tiles of `lines` by `width`. A tile holds whole rows, which are then read once. In
// the looped form it holds a chunk of one long row, folded so that each warp can reduce a line by itself. The first
// `kept` chunks then wait in shared memory, and the others are read again, the latest first, while L2 still has them.
class Rows {
 public:
  Rows(const Params& p, bool weighted)
      : lines_(p.get("lines", 4)),
        width_(p.get("width", 1024)),
        kept_(p.get("kept", 0)),
        looped_(p.get("looped", false)) {
    const DType in = p.get("in", f32), out = p.get("out", in);
    const bool in_place = p.get("in_place", false);
    const int outer = p.get("rank", 2) - 2, rows = looped_ ? 1 : lines_;

    std::vector<Value> shape;
    Value matrices = 1;
    for (int axis = 0; axis < outer; ++axis) matrices = matrices * shape.emplace_back(dim("B" + std::to_string(axis)));
    shape.push_back(dim("M"));
    shape.push_back(dim("N"));
    length_ = shape.back();
    Tensor X = in_place ? inout("x", in, shape) : input("x", in, shape);
    if (weighted) weight_ = input("weight", p.get("weight", in), {length_});
    Tensor Y = in_place ? X : output("out", out, shape);

    auto [block, matrix] = grid({ceil_div(shape[outer], rows), matrices}, p.get("threads", 128));
    std::vector<Slice> place;
    for (int axis = 0; axis < outer; ++axis) {
      place.emplace_back(matrix % shape[axis]);
      matrix = matrix / shape[axis];
    }
    place.insert(place.end(), 2, all);
    x_ = X.slice(place);
    out_ = Y.slice(place);
    first_ = block * rows;
    if (!looped_) held_ = new_tile(f32, "held");
    if (looped_ && kept_ > 0) held_ = alloc_shared(in, {kept_, lines_, width_}, {.name = "held"});
  }

  Value length() const { return length_; }
  Tensor weight() const { return weight_; }
  Tile new_tile(DType type, const char* name) const { return fragment(type, {lines_, width_}, {.name = name}); }
  Tile new_statistic(const char* name) const { return fragment(f32, {lines_}, {.name = name}); }
  Loop<1> each_line() const { return parallel(lines_); }
  Loop<2> each_element() const { return parallel(lines_, width_); }

  // Calls `visit` with each tile, in f32, and with `padding` past the end of a row.
  template <class Visit>
  void read(double padding, const Visit& visit) const {
    auto widen = [&](Value chunk, Tile from, Tile to) {
      for (const auto& [i, j] : each_element())
        to(i, j) = select(column(chunk, i, j) < length_, cast(f32, from(i, j)), padding);
      visit(to);
    };
    if (!looped_) return widen(0, load(0, new_tile(x_.dtype(), "stored")), held_);
    for (Value chunk : serial(chunks())) {
      Tile stored = load(chunk, new_tile(x_.dtype(), "stored"));
      if (kept_ > 0) if_(chunk < kept_, [&] { copy(stored, held_.slice(chunk, all, all)); });
      widen(chunk, stored, new_tile(f32, "wide"));
    }
  }

  // For each line, the reduction of `statistic` over the lines of its row.
  Tile merged(void (*reduce)(const Tile&, const Tile&, int, Here), Tile statistic) const {
    if (!looped_) return statistic;
    Tile one = fragment(f32, {1}), each = new_statistic("merged");
    reduce(statistic, one, 0, Here::current());
    for (Value i : each_line()) each(i) = one(0);
    return each;
  }

  // Writes `result(x, line, column)` for each element x.
  template <class Result>
  void write(const Result& result) const {
    auto store = [&](Value chunk, Tile from) {
      for (const auto& [i, j] : each_element()) {
        out_(row(i), column(chunk, i, j)) = result(cast(f32, from(i, j)), i, column(chunk, i, j));
      }
    };
    if (!looped_) return store(0, held_);
    for (Value chunk : serial(chunks() - 1, kept_ - 1, -1)) store(chunk, load(chunk, new_tile(x_.dtype(), "stored")));
    if (kept_ == 0) return;
    for (Value chunk : serial(min(chunks(), kept_))) store(chunk, held_.slice(chunk, all, all));
  }

 private:
  Value chunks() const { return ceil_div(ceil_div(length_, width_), lines_); }
  Value row(Value line) const { return looped_ ? first_ : first_ + line; }
  Value column(Value chunk, Value line, Value j) const { return looped_ ? (chunk * lines_ + line) * width_ + j : j; }
  Tile load(Value chunk, Tile to) const {
    for (const auto& [i, j] : each_element()) to(i, j) = x_(row(i), column(chunk, i, j));
    return to;
  }

  int lines_, width_, kept_;
  bool looped_;
  Tensor x_, weight_, out_;
  Value length_, first_;
  Tile held_;
};

}  // namespace

Kernel softmax_kernel(const Params& p) {
  return kernel("softmax", [&] {
    const Rows rows(p, /*weighted=*/false);
    Tile peak = rows.new_statistic("peak"), total = rows.new_statistic("total"), part = rows.new_statistic("part");
    fill(peak, std::numeric_limits<float>::lowest());  // finite, so that a line of minus infinity makes no NaN
    clear(total);
    rows.read(-infinity, [&](Tile x) {
      reduce_max(x, part, 1);
      for (Value i : rows.each_line()) {
        Value next = max(peak(i), part(i));
        total(i) *= exp(peak(i) - next);
        peak(i) = next;
      }
      Tile power = rows.new_tile(f32, "power");
      for (const auto& [i, j] : rows.each_element()) power(i, j) = exp(x(i, j) - peak(i));
      reduce_sum(power, part, 1);
      for (Value i : rows.each_line()) total(i) += part(i);
    });

    Tile top = rows.merged(reduce_max, peak);
    for (Value i : rows.each_line()) total(i) *= exp(peak(i) - top(i));
    Tile sum = rows.merged(reduce_sum, total);
    for (Value i : rows.each_line()) part(i) = 1 / sum(i);
    rows.write([&](Value x, Value i, Value) { return exp(x - top(i)) * part(i); });
  });
}

Kernel rms_norm_kernel(const Params& p) {
  return kernel("rms_norm", [&] {
    const Rows rows(p, /*weighted=*/true);
    Value eps = scalar("eps", f32);
    Tile total = rows.new_statistic("total"), part = rows.new_statistic("part");
    clear(total);
    rows.read(0, [&](Tile x) {
      Tile square = rows.new_tile(f32, "square");
      for (const auto& [i, j] : rows.each_element()) square(i, j) = x(i, j) * x(i, j);
      reduce_sum(square, part, 1);
      for (Value i : rows.each_line()) total(i) += part(i);
    });

    Tile sum = rows.merged(reduce_sum, total);
    for (Value i : rows.each_line()) part(i) = rsqrt(sum(i) / rows.length() + eps);
    rows.write([&](Value x, Value i, Value column) { return x * part(i) * rows.weight()(column); });
  });
}

}  // namespace kiln::ops
