// The generator's programs and statements.
#include <algorithm>

#include "compiler/frontend/kernel_data.h"
#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

namespace {

constexpr int most_depth = 3, trips_shown = 3;

Terms joined(Terms first, const Terms& second) {
  for (const Term& term : second) first.push_back(term);
  return first;
}

Schedule schedule_for(const Kernel& traced, Choices& choices) {
  Schedule schedule;
  if (choices.chance(40)) schedule.warm_trips = choices.between(0, 3);
  if (choices.chance(15)) schedule.band = choices.between(1, 3);
  if (choices.chance(12)) {
    schedule.dispatch = Schedule::Dispatch::by_ticket;
    return schedule;
  }
  if (compiler::signature_of(traced).may_split() && choices.chance(70)) {
    schedule.merge_in_cluster = choices.chance(30);
    schedule.splits = schedule.merge_in_cluster ? choices.pick({2, 4, 8}) : choices.pick({2, 2, 3, 5, 9});
    if (schedule.merge_in_cluster) return schedule;
  }
  if (choices.chance(40)) {
    const int across = choices.pick({2, 1, 4});
    schedule.cluster = {across, choices.pick({2, 1, 8 / across}), 1};
  }
  if (choices.chance(30)) schedule.dispatch = static_cast<Schedule::Dispatch>(choices.between(1, 4));
  return schedule;
}

}  // namespace

Program generate(Choices& choices, int sm_count) {
  for (std::vector<Argument> arguments;;) {
    try {
      choices.rewind();
      std::string source;
      Kernel traced = kernel("fuzzed", [&] {
        Script script(arguments);
        Generator(choices, script, sm_count).program();
        source = script.source();
      });
      return {traced, source, arguments, choices.chance(20), schedule_for(traced, choices)};
    } catch (const Script::Restart&) {  // NOLINT(bugprone-empty-catch): there is one more argument now
    }
  }
}

void Generator::program() {
  wide_ = choices_.chance(10);
  far_ = choices_.chance(20);
  const bool has_product = choices_.chance(60);
  tuned_ = has_product && choices_.chance(45);
  if (tuned_) statements_left_ = choices_.pick({0, 0, 1, 3});
  threads_ = tuned_        ? choices_.pick({128, 256, 384, 384})
             : has_product ? choices_.pick({128, 128, 128, 256, 256, 64, 96, 384})
                           : choices_.pick({32, 64, 128, 128, 96, 160, 256, 512});
  columns_ = choices_.pick({1, 2, 2, 3, 4});
  rows_ = choices_.pick({1, 1, 2, 3});
  auto start = [&](const Term& x, const Term& y) {
    place_ = script_.start_grid(x, y, threads_);
    place_.push_back(script_.let(place_[1].literal ? place_[0] : place_[1] * x + place_[0]));
    visible_.integers = {place_[2], place_[0]};
  };
  auto start_plain = [&] {
    if (choices_.chance(15)) {
      columns_ = sm_count_;
      rows_ = 1;
      return start({sm_count(), "sm_count()"}, 1);
    }
    const Term x = number(columns_);
    start(x, rows_ == 1 ? Term(1) : number(rows_));
  };

  if (!has_product) {
    start_plain();
    return scope([&] {
      statement();
      statements(85);
    });
  }
  const bool odd = !tuned_ && choices_.chance(20);
  const int m = tuned_ ? threads_ / 2 : odd ? choices_.between(1, 80) : choices_.pick({64, 64, 128, 128, 16, 32, 192});
  // Such tiles are stored during the next one's gemms, and by whole warpgroups if the output is transposed.
  const bool large = tuned_ && threads_ > 128 && choices_.chance(30);
  const int n = large    ? choices_.pick({136, 144, 168})
                : tuned_ ? choices_.pick({32, 64, 64, 80, 128})
                : odd    ? choices_.between(1, 80)
                         : std::min(choices_.pick({16, 32, 64, 64, 128, 8, 24, 80, 256}), 160 * threads_ / m / 8 * 8);
  const int step = large ? 8 : 1;
  const int height = rows_ * m - (choices_.chance(50) ? choices_.below(m / step) * step : 0);
  const int width = columns_ * n - (choices_.chance(50) ? choices_.below(n / step) * step : 0);
  const DType type = large ? choices_.pick({f16, bf16, f32}) : choices_.pick({f32, f32, f16, bf16, i32, e4m3, i8});
  const auto layout = large && choices_.chance(60)
                          ? Argument::Layout::transposed
                          : static_cast<Argument::Layout>(choices_.chance(20) ? choices_.between(1, 4) : 0);
  const Global out = script_.tensor({{}, Argument::Kind::inout, type, {height, width}, true, {}, layout});
  if (choices_.chance(30)) {
    start_plain();
  } else {
    const Term x = apply("ceil_div", script_.size(width), n);
    start(x, apply("ceil_div", script_.size(height), m));
  }
  scope([&] {
    statements(15);
    tiled_product(out, m, n);
    statements(15);
  });
}

// What `body` declares is seen only there, and most of it is written out at the end.
void Generator::scope(const std::function<void()>& body) {
  const Visible outside = visible_;
  ++visible_.depth;
  body();
  if (visible_.axes.empty()) {
    for (std::size_t number = outside.tiles.size(), end = visible_.tiles.size(); number < end; ++number) {
      choices_.maybe(visible_.tiles[number].shared && end - number > 1 ? 50 : 90,
                     [&] { show(Buffer(visible_.tiles[number])); });
    }
    for (std::size_t number = outside.variables.size(); number < visible_.variables.size(); ++number) {
      choices_.maybe(80, [&] {
        const Global out = declare(Argument::Kind::inout, i32, {columns_ * rows_});
        script_.store(out, {place_[2]}, visible_.variables[number].read());
      });
    }
  }
  // Made anew, as handles from outside a loop cannot be assigned in it.
  std::destroy_at(&visible_);
  std::construct_at(&visible_, outside);
}

void Generator::statements(int percent) {
  while (statements_left_ > 0 && choices_.maybe(percent, [&] { statement(); })) {
  }
}

void Generator::statement() {
  --statements_left_;
  switch (choices_.below(23)) {
    case 0:
    case 1:
    case 2: {
      const DType type = element_type();
      new_written_tile(type, tile_shape(), 50);
      return;
    }
    case 3:
    case 4:
    case 5: return write(part_of(some_tile()), false);
    case 6: return write_scratch();
    case 7:
    case 8: return reduction();
    case 9: return small_product();
    case 10: return atomics();
    case 11: return scalars();
    case 12: return pass_through_workspace();
    case 13: return softmax();
    case 14: return any_bits_atomics();
    case 15: return own_reduction();
    case 16: return sorting();
    case 17: return any_bits_views();
    case 18: return running_total();
    default: return visible_.depth > most_depth ? show(some_tile()) : control();
  }
}

void Generator::each_element(const Shape& shape, const std::string& written,
                             const std::function<void(const Terms&)>& body) {
  Terms extents(shape.begin(), shape.end());
  std::optional<FragmentLayout> layout;
  if (choices_.chance(4)) {
    extents.back() = script_.run_time(shape.back());
  } else if (choices_.chance(tuned_ ? 2 : 6)) {
    layout = fragment_layout(shape);
  }
  script_.parallel(
      extents,
      [&](const Terms& axes) {
        scope([&] {
          visible_.axes = Terms(axes);
          visible_.extents = shape;
          visible_.written = written;
          body(axes);
        });
      },
      layout);
}

// The first write covers the whole tile and does not read it.
void Generator::write(const Buffer& tile, bool first) {
  const int kind = choices_.below(8);
  if (kind == 0) return script_.fill(tile, choices_.chance(30) ? small_value(tile.type) : Term(choices_.below(2)));
  if (kind >= 5) return write_elements(tile, first);
  auto covers = [&](const Buffer& other) {
    return other.rank() == tile.rank() && std::ranges::equal(other.shape, tile.shape, std::greater_equal()) &&
           !other.is_large && keeps_small(other.type, tile.type);
  };
  if (const auto other = kind >= 3 ? find_tile(covers) : std::nullopt) {
    std::vector<Part> parts(tile.rank());
    for (int axis = 0; axis < tile.rank(); ++axis) {
      const int slack = other->shape[axis] - tile.shape[axis];
      if (slack > 0) parts[axis] = {index_below(slack + 1, 0), tile.shape[axis]};
    }
    return script_.copy(other->shape == tile.shape ? *other : other->slice(parts), tile);
  }
  const Global from = part_of(readable(tile.type, tile.shape));
  script_.copy_in(from, start_in(from, tile.shape), tile);
}

void Generator::write_elements(const Buffer& tile, bool first) {
  each_element(tile.shape, tile.root, [&](const Terms& axes) {
    Terms indices = axes;
    if (choices_.chance(10)) indices[0] = tile.shape[0] - 1 - axes[0];
    auto store = [&] {
      const Term value = small_value(tile.type);
      if (first || !choices_.chance(50)) return script_.store(tile, indices, value);
      const DType wide = tile.is_large ? tile.type : f32;
      const Term sum = as(wide, tile(indices)) + as(wide, value);
      script_.store(tile, indices, tile.is_large ? sum : apply("max", apply("min", sum, small), -small));
    };
    const int kind = choices_.below(8);
    if (kind == 6) {
      const Term test = condition();
      return script_.branch(test, store, first || choices_.chance(50) ? Script::Body(store) : nullptr);
    }
    if (kind == 7) {
      const Variable sum = script_.variable(i32, 0);
      script_.serial(0, choices_.chance(50) ? axes.back() % 4 : number(3), 1, [&](const Term& index) {
        scope([&] {
          visible_.integers.push_back(index);
          choices_.maybe(30, [&] { script_.break_if(condition()); });
          const Term term = small_value(i32);
          script_.assign(sum, (sum.read() + term) % (small + 1));
        });
      });
      return script_.store(tile, indices, magnitude(sum.read()));
    }
    store();
  });
}

void Generator::write_scratch() {
  const Buffer tile = part_of(some_tile());
  const int kind = tile.is_large ? choices_.between(1, 2) : choices_.below(3);
  const Global whole = scratch(tile.type, tile.shape), to = kind == 2 ? whole : part_of(whole);
  if (kind == 0) return script_.copy_out(tile, to, start_in(to, tile.shape));
  Terms start = start_in(to, tile.shape, /*may_be_far=*/kind == 1);
  if (kind == 1) return script_.store(to, start, small_value(to.type));
  for (Term& term : start) term = script_.let(term);
  each_element(tile.shape, whole.root, [&](const Terms& axes) {
    Terms indices;
    for (int axis = tile.rank() - whole.rank(); axis < tile.rank(); ++axis) {
      indices.push_back(start[indices.size()] + (axis < 0 ? 0 : axes[axis]));
    }
    script_.store(whole, indices, small_value(whole.type));
  });
}

void Generator::pass_through_workspace() {
  const Buffer from = part_of(some_tile());
  Shape extents = from.shape;
  extents.insert(extents.begin(), columns_ * rows_);
  const Global space = declare(Argument::Kind::workspace, from.type, extents);
  const Terms start = joined({place_[2]}, Terms(from.rank(), 0));
  script_.copy_out(from, space, start);
  Buffer to = new_tile(from.type, from.shape, 50);
  to.is_large = from.is_large;
  script_.copy_in(space, start, to);
  visible_.tiles.push_back(to);
}

void Generator::atomics() {
  const char* kind = choices_.pick({"add", "max", "min"});
  const DType type = kind == std::string_view("add") ? choices_.pick({i32, f32, i64, f64, u32, i16})
                                                     : choices_.pick({i32, f32, f16, bf16, u16, i64, u64});
  const Shape bins{choices_.between(1, 40)};
  const int where = choices_.below(3);
  if (where == 0) {
    const Global out = declare(Argument::Kind::inout, type, bins);
    const Term index = integer();
    return script_.update(kind, out, {index}, small_value(type));
  }
  const Shape shape = tile_shape();
  if (where == 1) {
    const Global out = declare(Argument::Kind::inout, type, bins);
    return each_element(shape, {}, [&](const Terms&) {
      const Term index = index_below(bins[0] + 2, 0);
      script_.update(kind, out, {index}, small_value(type));
    });
  }
  const Buffer tile = script_.tile(true, type, bins);
  script_.fill(tile, 1);
  each_element(shape, {}, [&](const Terms&) {
    const Term index = index_below(bins[0], 0);
    script_.update(kind, tile, {index}, small_value(type));
  });
  show(tile);
}

void Generator::scalars() {
  const int kind = choices_.below(4);
  if (kind == 3) {
    const int length = choices_.pick({64, 256, 37, 512});
    const auto type = static_cast<DType>(choices_.below(static_cast<int>(boolean) + 1));
    const Global out = declare(Argument::Kind::inout, type, {columns_ * rows_, length});
    return each_element({length}, {},
                        [&](const Terms& axes) { script_.store(out, {place_[2], axes[0]}, any_value(axes[0], 2)); });
  }
  if (kind == 0 || visible_.variables.empty()) {
    const DType type = choices_.pick({i32, f32, i64, i8, f16});
    return visible_.variables.push_back(script_.variable(type, small_value(type)));
  }
  const Variable variable = choices_.pick(visible_.variables);
  const Term step = integer();
  script_.assign(variable, (as(i32, variable.read()) + step + 1) % 7);
}

void Generator::control() {
  auto body_of = [&](bool is_loop) {
    scope([&] {
      if (!visible_.variables.empty()) choices_.maybe(40, [&] { scalars(); });
      if (is_loop) choices_.maybe(10, [&] { leave(); });
      statement();
      if (is_loop) choices_.maybe(20, [&] { leave(); });
      statements(60);
    });
  };
  auto body = [&] { body_of(false); };
  auto trip = [&](const Term& index) {
    scope([&] {
      --visible_.depth;
      visible_.trip.emplace(index);
      visible_.integers.push_back(index);
      body_of(true);
    });
  };
  auto count = [&] { return choices_.chance(25) ? magnitude(integer()) % 5 : number(choices_.pick({2, 3, 1, 0, 5})); };
  if (far_ && choices_.chance(30)) return far_loop(trip);
  switch (choices_.below(7)) {
    case 0: return script_.serial(0, count(), 1, trip);
    case 1: {
      const Term begin = choices_.chance(50) ? integer() % 3 : Term(3), end = count();
      return script_.serial(begin, end, number(choices_.pick({1, 2, -1, -2})), trip);
    }
    case 2: {
      const Variable left = script_.variable(i32, count());
      return script_.count_down(left, [&] { trip(script_.let(left.read())); });
    }
    case 3: {
      const Term test = condition();
      return script_.branch(test, body, choices_.chance(40) ? Script::Body(body) : nullptr);
    }
    default: {
      const Term trips = count();
      return script_.pipelined(trips, choices_.pick({2, 3, 4, 1}), trip);
    }
  }
}

void Generator::leave() {
  const Term test = condition();
  if (!choices_.chance(40)) return script_.break_if(test);
  script_.branch(test, [&] {
    scope([&] {
      script_.break_if(condition());
      statements(50);
    });
  });
}

// Writes a tile to a tensor of its own, with a part for each block and for each of the first few trips.
void Generator::show(const Buffer& tile) {
  Shape extents{columns_ * rows_};
  Terms start{place_[2]};
  if (visible_.trip) {
    extents.push_back(trips_shown);
    start.push_back(script_.let(*visible_.trip % trips_shown));
  }
  const Terms leading = start;
  for (const int extent : tile.shape) {
    extents.push_back(choices_.chance(15) ? choices_.between(1, extent + 3) : extent);
    start.emplace_back(0);
  }
  const DType type =
      choices_.chance(20) ? static_cast<DType>(choices_.below(static_cast<int>(boolean) + 1)) : tile.type;
  const Global out = declare(Argument::Kind::inout, type, extents);
  if (!choices_.chance(25)) return script_.copy_out(tile, out, start);
  each_element(tile.shape, {}, [&](const Terms& axes) { script_.store(out, joined(leading, axes), tile(axes)); });
}

}  // namespace kiln::fuzz
