#include "rowwise/rows.h"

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
  if (weighted) weight_ = input("weight", p.get("weight", in), {length_});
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
  if (!looped_) held_ = new_tile(f32, "held");
  if (phase_ == Phase::writing) held_ = load(chunk_);
  if (looped_ && phase_ == Phase::all && kept_ > 0) held_ = alloc_shared(in, {kept_, lines_, width_}, {.name = "held"});
}

Value Rows::skew(Value line) const {
  return skews_ > 1 ? cast(i32, (row(line) * x_pitch_ + lead_) & (skews_ - 1)) : Value(0);
}

Element Rows::element(bool of_x, Value chunk, Value line, Value j) const {
  const Tensor& whole = of_x ? x_ : out_;
  if (skews_ == 1) return whole(row(line), place(chunk, line, j));
  const Value start = row(line) * (of_x ? x_pitch_ : out_pitch_) + lead_;
  return whole((start & -skews_) + place(chunk, line, j));
}

Value Rows::is_inside(Value chunk, Value line, Value j) const {
  const Value at = place(chunk, line, j);
  return skews_ > 1 ? at >= skew(line) && at < skew(line) + length_ : at < length_;
}

void Rows::if_own(Value chunk, Value line, Value j, const std::function<void()>& access) const {
  skews_ > 1 ? if_(row(line) < rows_ && is_inside(chunk, line, j), access) : access();
}

Tile Rows::load(Value chunk) const {
  const Tile to = new_tile(x_.dtype(), "stored");
  if (skews_ > 1) clear(to);
  for (const auto& [i, j] : parallel(lines_, width_))
    if_own(chunk, i, j, [&, i = i, j = j] { to(i, j) = element(/*of_x=*/true, chunk, i, j); });
  return to;
}

void Rows::read(double padding, const std::function<void(Tile)>& visit,
                const std::function<void(Tile, Tile)>& recall) const {
  const auto widen = [&](Value chunk, Tile from, Tile to) {
    for (const auto& [i, j] : parallel(lines_, width_))
      to(i, j) = select(is_inside(chunk, i, j), cast(f32, from(i, j)), padding);
    visit(to);
  };
  if (!looped_) return widen(0, load(0), held_);
  if (phase_ == Phase::measuring) return widen(chunk_, load(chunk_), new_tile(f32, "wide"));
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
  for (Value chunk : serial(chunks())) {
    const Tile stored = load(chunk);
    if (kept_ > 0) if_(chunk < kept_, [&] { copy(stored, held_.slice(chunk, all, all)); });
    widen(chunk, stored, new_tile(f32, "wide"));
  }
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

void Rows::write(const std::function<Value(Value, Value, Value)>& result) const {
  const auto store = [&](Value chunk, Tile from) {
    for (const auto& [i, j] : parallel(lines_, width_)) {
      const Value value = result(cast(f32, from(i, j)), i, place(chunk, i, j) - skew(i));
      if_own(chunk, i, j, [&, i = i, j = j] { element(/*of_x=*/false, chunk, i, j) = value; });
    }
  };
  if (!looped_ || phase_ == Phase::writing) return store(chunk_, held_);
  for (Value chunk : serial(chunks() - 1, kept_ - 1, -1)) store(chunk, load(chunk));
  if (kept_ == 0) return;
  for (Value chunk : serial(min(chunks(), kept_))) store(chunk, held_.slice(chunk, all, all));
}

}  // namespace kiln::ops
