#include "rowwise/rows.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <string>

namespace kiln::ops {

Rows::Rows(const Params& p, bool weighted)
    : lines_(p.get("lines", 4)),
      width_(p.get("width", 1024)),
      kept_(p.get("kept", 0)),
      skews_(p.get("skews", 1)),
      looped_(p.get("looped", false)),
      phase_(static_cast<Phase>(p.get("phase", 0))) {
  const int outer = p.get("rank", 2) - 2, rows = looped_ ? 1 : lines_;
  const bool flat = skews_ > 1, in_place = p.get("in_place", false);
  const auto size = [&](const char* name) { return flat ? scalar(name, i32) : dim(name); };
  std::vector<Value> shape;
  Value matrices = 1;
  for (int axis = 0; axis < outer; ++axis) matrices = matrices * shape.emplace_back(dim("B" + std::to_string(axis)));
  shape.push_back(size("M"));
  length_ = shape.emplace_back(size("N"));
  if (flat) {
    lead_ = scalar("lead", i32);
    x_pitch_ = scalar("x_pitch", i64);
    out_pitch_ = scalar("out_pitch", i64);
  }
  const DType in = p.get("in", f32), out = p.get("out", in);
  x_ = (in_place ? inout : input)("x", in, flat ? std::vector{dim("x_size", i64)} : shape);
  if (weighted)
    weight_ =
        input("weight", p.get("weight", in), flat ? std::vector<Value>{skews_, dim("room")} : std::vector{length_});
  out_ = in_place ? x_ : output("out", out, flat ? std::vector{dim("out_size", i64)} : shape);
  if (phase_ != Phase::all)
    statistics_ =
        (phase_ == Phase::measuring ? output : input)("statistics", f32, {matrices, shape[outer], 2, chunks()});

  const auto [chunk, block, matrix] =
      grid({phase_ == Phase::all ? Value(1) : chunks(), ceil_div(shape[outer], rows), matrices}, p.get("threads", 128));
  chunk_ = chunk;
  first_ = block * rows;
  rows_ = shape[outer];
  if (phase_ != Phase::all) statistics_ = statistics_.slice(matrix, first_, all, all);
  if (outer > 0) {
    std::vector<Slice> place;
    Value rest = matrix;
    for (int axis = 0; axis < outer; ++axis) {
      place.emplace_back(rest % shape[axis]);
      rest = rest / shape[axis];
    }
    place.insert(place.end(), 2, all);
    x_ = x_.slice(place);
    out_ = out_.slice(place);
  }
  if (flat) {
    edges_ = fragment(in, {lines_, 2 * skews_}, {"edges", edge_layout(p.get("threads", 128) / 32)});
    for (const auto& [i, j] : parallel(lines_, 2 * skews_)) edges_(i, j) = edge(/*of_x=*/true, i, j);
  }
  // Where registers are plenty, the weight is on its way while the row is summed.
  if (weighted && !looped_ && !flat && lines_ * width_ <= 8 * p.get("threads", 128)) {
    early_weight_ = new_tile(weight_.dtype(), "weights");
    for (const auto& [i, j] : parallel(lines_, width_)) (*early_weight_)(i, j) = weight_(j);
  }
  if (!looped_) held_ = new_tile(f32, "held");
  if (phase_ == Phase::writing) held_ = load(chunk_);
  if (looped_ && phase_ == Phase::all && kept_ > 0) held_ = alloc_shared(in, {kept_, lines_, width_}, {.name = "held"});
}

// Each line's edges lie in a warp that has its other elements, as Kiln spreads those.
std::optional<FragmentLayout> Rows::edge_layout(int warps) const {
  const int in_line = std::min(width_ / skews_, 32), own = std::min(in_line, 2 * skews_),
            lanes_down = 32 / std::max(in_line, 1);
  const int warps_down = std::gcd(warps, std::max(lines_ / lanes_down, 1));
  if (!std::has_single_bit(static_cast<unsigned>(in_line)) || lines_ % (lanes_down * warps_down) != 0)
    return std::nullopt;
  return FragmentLayout{
      .reg = {{2 * skews_ / own, 1, own}, {lines_ / lanes_down / warps_down, 0, lanes_down * warps_down}},
      .lane = {{own, 1, 1}, {in_line / own}, {lanes_down, 0, 1}},
      .warp = {{warps_down, 0, lanes_down}, {warps / warps_down}}};
}

Value Rows::start(bool of_x, Value line) const { return row(line) * (of_x ? x_pitch_ : out_pitch_) + lead_; }

Value Rows::head(Value line) const {
  return skews_ > 1 ? cast(i32, -start(/*of_x=*/true, line)) & (skews_ - 1) : Value(0);
}

Value Rows::body(Value line) const {
  return skews_ > 1 ? select(row(line) < rows_, (length_ - head(line)) & -skews_, 0) : length_;
}

Element Rows::element(bool of_x, Value chunk, Value line, Value j) const {
  const Tensor& whole = of_x ? x_ : out_;
  if (skews_ == 1) return whole(row(line), place(chunk, line, j));
  const Value first = (start(of_x, line) + skews_ - 1) & -skews_;
  return whole.slice(span(0, first + body(line)))(first + place(chunk, line, j));
}

Value Rows::edge_column(Value line, Value j) const {
  const Value column = select(j < skews_, j, head(line) + body(line) + j - skews_);
  const Value is_own = looped_ ? line == 0 && chunk_ == 0 : row(line) < rows_;
  return select(is_own && column < select(j < skews_, head(line), length_), column, -1);
}

Element Rows::edge(bool of_x, Value line, Value j) const {
  const Value column = edge_column(line, j);
  return (of_x ? x_ : out_)(select(column < 0, -1, start(of_x, line) + column));
}

Tile Rows::load(Value chunk) const {
  const Tile to = new_tile(x_.dtype(), "stored");
  for (const auto& [i, j] : parallel(lines_, width_)) to(i, j) = element(/*of_x=*/true, chunk, i, j);
  return to;
}

void Rows::read(double padding, const std::function<void(Tile)>& visit,
                const std::function<void(Tile, Tile)>& recall) const {
  const auto widen = [&](Value chunk, Tile from, Tile to) {
    for (const auto& [i, j] : parallel(lines_, width_))
      to(i, j) = select(place(chunk, i, j) < body(i), cast(f32, from(i, j)), padding);
    visit(to);
  };
  if (phase_ == Phase::writing) {
    constexpr int each = 32;
    for (Value start : serial(0, chunks(), lines_ * each)) {
      const Tile first = fragment(f32, {lines_, each}), second = fragment(f32, {lines_, each});
      for (const auto& [i, j] : parallel(lines_, each)) {
        const Value chunk = start + i * each + j;
        first(i, j) = select(chunk < chunks(), statistics_(0, chunk), padding);
        second(i, j) = statistics_(1, chunk);
      }
      recall(first, second);
    }
    return;
  }
  if (!looped_) {
    widen(0, load(0), held_);
  } else if (phase_ == Phase::measuring) {
    widen(chunk_, load(chunk_), new_tile(f32, "wide"));
  } else {
    for (Value chunk : serial(chunks())) {
      const Tile stored = load(chunk);
      if (kept_ > 0) if_(chunk < kept_, [&] { copy(stored, held_.slice(chunk, all, all)); });
      widen(chunk, stored, new_tile(f32, "wide"));
    }
  }
  if (skews_ == 1) return;
  const Tile wide = fragment(f32, edges_.shape(), {.name = "wide_edges"});
  for (const auto& [i, j] : parallel(lines_, 2 * skews_))
    wide(i, j) = select(edge_column(i, j) < 0, padding, cast(f32, edges_(i, j)));
  visit(wide);
}

Tile Rows::merged(void (*reduce)(const Tile&, const Tile&, int, Here), Tile statistic) const {
  if (!looped_) return statistic;
  const Tile one = fragment(f32, {1}), each = new_statistic("merged");
  reduce(statistic, one, 0, Here::current());
  for (Value i : each_line()) each(i) = one(0);
  return each;
}

bool Rows::keep(const Tile& first, const Tile& second) const {
  if (phase_ != Phase::measuring) return false;
  for (Value i : each_line()) {
    if_(i == 0, [&] {
      statistics_(0, chunk_) = first(i);
      statistics_(1, chunk_) = second(i);
    });
  }
  return true;
}

void Rows::write(const Result& result) const {
  const auto store = [&](Value chunk, Tile from) {
    for (const auto& [i, j] : parallel(lines_, width_))
      element(/*of_x=*/false, chunk, i, j) = result(cast(f32, from(i, j)), i, [&, i = i, j = j] {
        if (early_weight_) return (*early_weight_)(i, j);
        return skews_ > 1 ? weight_(head(i), place(chunk, i, j)) : weight_(place(chunk, i, j));
      });
  };
  if (skews_ > 1) {
    for (const auto& [i, j] : parallel(lines_, 2 * skews_))
      edge(/*of_x=*/false, i, j) =
          result(cast(f32, edges_(i, j)), i, [&, i = i, j = j] { return weight_(0, edge_column(i, j)); });
  }
  if (!looped_ || phase_ == Phase::writing) return store(chunk_, held_);
  for (Value chunk : serial(chunks() - 1, kept_ - 1, -1)) store(chunk, load(chunk));
  if (kept_ == 0) return;
  for (Value chunk : serial(min(chunks(), kept_))) store(chunk, held_.slice(chunk, all, all));
}

}  // namespace kiln::ops
