// The generator's reductions, scans and sorts.
#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

namespace {

Shape without_axis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape.empty() ? Shape{1} : shape;
}

}  // namespace

void Generator::reduction() {
  const Buffer from = part_of(some_tile());
  const int axis = from.rank() - 1 - choices_.below(from.rank());
  const std::string form =
      from.is_large ? choices_.pick({"reduce_max", "reduce_min", "argmax"})
                    : choices_.pick({"reduce_sum", "reduce_sum", "reduce_max", "reduce_min", "argmax", "cumsum"});
  const Shape shape = form == "cumsum" ? from.shape : without_axis(from.shape, axis);
  const bool sums = form.ends_with("sum");
  Buffer to = new_tile(
      sums || from.is_large || choices_.chance(30) ? choices_.pick({f32, f32, i32, f64, i64}) : from.type, shape, 25);
  ReduceOptions options;
  if (form.starts_with("reduce")) {
    options.accumulate = choices_.chance(25);
    options.abs = choices_.chance(25);
  }
  if (options.accumulate) write(to, true);
  to.is_large = sums || from.is_large;
  if (form == "argmax") {
    Buffer places = new_tile(i32, shape, 25);
    places.is_large = true;
    script_.argmax(from, to, places, axis);
    visible_.tiles.push_back(places);
  } else {
    script_.along(form, from, to, axis, options);
  }
  visible_.tiles.push_back(to);
}

// A total that a loop scales and adds to, as a softmax's, and some loops that only look like that.
void Generator::running_total() {
  const Shape shape = tile_shape();
  const int axis = choices_.below(static_cast<int>(shape.size()));
  const Shape rest = without_axis(shape, axis);
  const Buffer terms = script_.tile(false, f32, shape), part = script_.tile(false, f32, rest);
  const Buffer total = script_.tile(false, f32, rest), factor = script_.tile(false, f32, rest);
  const int form = choices_.below(8);
  const bool growing = choices_.chance(25);
  script_.fill(total, form == 0 ? 1 : 0);
  script_.fill(factor, 1);
  script_.pipelined(script_.run_time(choices_.below(4)), choices_.below(3), [&](const Term& trip) {
    each_element(shape, terms.root, [&](const Terms& at) { script_.store(terms, at, element(f32) + as(f32, trip)); });
    if (form == 1) return script_.along("reduce_sum", terms, total, axis, {.accumulate = true});
    script_.along("reduce_sum", terms, part, axis);
    each_element(rest, total.root, [&](const Terms& at) {
      const Term next = choose(apply("<", (at[0] + trip) % 3, 1), real(growing ? 3 : 0.5), real(1));
      if (form == 2) script_.store(factor, at, next);
      script_.store(total, at, total(at) * factor(at) + part(at));
      if (form > 2) script_.store(factor, at, form == 3 ? as(i32, part(at)) % 2 + 2 : next);
    });
  });
  show(total);
}

// Its result is any integer, so it is only shown.
void Generator::own_reduction() {
  const Buffer from = part_of(some_tile());
  const int axis = choices_.below(from.rank());
  const Buffer to = new_tile(choices_.pick({u32, u8, u64, i16, u4}), without_axis(from.shape, axis), 25);
  const ReduceOptions options{.accumulate = choices_.chance(25)};
  if (options.accumulate) write(to, true);
  const std::string_view symbol = choices_.pick({"^", "+", "*", "|"});
  script_.combine(symbol, symbol == "*" ? 1 : 0, from, to, axis, options);
  show(to);
}

void Generator::sorting() {
  const bool has_any_bits = choices_.chance(40);
  auto any_bits = [&] {
    const auto type = static_cast<DType>(choices_.below(static_cast<int>(boolean) + 1));
    const Shape shape = choices_.chance(30) ? Shape{choices_.between(1, 1500)} : tile_shape();
    const Buffer tile = new_tile(type, shape, 25);
    script_.copy_in(declare(Argument::Kind::input, type, shape, Argument::Content::any_bits), Terms(shape.size(), 0),
                    tile);
    return tile;
  };
  const Buffer from = has_any_bits ? any_bits() : part_of(some_tile());
  const int axis = from.rank() - 1 - choices_.below(from.rank());
  Shape shape = from.shape;
  if (choices_.chance(50))
    shape[axis] = choices_.between(1, choices_.chance(50) ? shape[axis] : std::min(shape[axis], 9));
  Buffer to = shape == from.shape && choices_.chance(25) ? from : new_tile(from.type, shape, 25);
  to.is_large = from.is_large;
  std::optional<Buffer> places;
  if (choices_.chance(60)) places.emplace(new_tile(choices_.pick({i32, i64, i16}), shape, 25));
  script_.sort(from, to, places, axis, choices_.chance(50));
  if (places) show(*places);
  has_any_bits ? show(to) : visible_.tiles.push_back(to);
}

}  // namespace kiln::fuzz
