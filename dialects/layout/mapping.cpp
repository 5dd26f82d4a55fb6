#include "dialects/layout/mapping.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace kiln::layout {
namespace {

int divide_up(std::int64_t a, std::int64_t b) { return static_cast<int>((a + b - 1) / b); }

// Applies `move` to each prime digit. A register digit that it turns into a replica is dropped.
template <typename Move>
std::optional<Fragment> map_digits(const Fragment& layout, Move move) {
  Fragment result;
  for (Digits Fragment::* part : {&Fragment::reg, &Fragment::lane, &Fragment::warp}) {
    for (const Digit& digit : factorize(layout.*part)) {
      const std::optional<Digit> moved = digit.axis == replica ? digit : move(digit, part == &Fragment::reg);
      if (!moved) return std::nullopt;
      if (moved->axis != replica || part != &Fragment::reg) (result.*part).push_back(*moved);
    }
  }
  return result;
}

// Adds register digits for the gaps along each axis and for what lies beyond the last digit.
std::optional<Fragment> complete(Fragment layout, Shape shape) {
  Digits all = layout.thread();
  all.insert(all.end(), layout.reg.begin(), layout.reg.end());
  std::ranges::sort(all, {}, &Digit::stride);
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    int covered = 1;
    for (const Digit& digit : all) {
      if (digit.axis != axis) continue;
      if (digit.stride % covered != 0) return std::nullopt;
      layout.reg.insert(covered == 1 ? layout.reg.begin() : layout.reg.end(), {digit.stride / covered, axis, covered});
      covered = digit.stride * digit.extent;
    }
    layout.reg.push_back({divide_up(shape[axis], covered), axis, covered});
  }
  layout = layout.simplified();
  if (find_fault(layout, shape)) return std::nullopt;
  return layout;
}

// The part of the register number that moves `distance` along `axis`.
std::optional<int> register_at(const Digits& reg, int axis, int distance) {
  int number = 0, weight = 1;
  for (const Digit& digit : reg) {
    if (digit.axis == axis) number += distance / digit.stride % digit.extent * weight;
    weight *= digit.extent;
  }
  if (distance < 0 || position(reg, number, axis) != distance) return std::nullopt;
  return number;
}

// The slope of a table that rises evenly.
std::optional<int> slope_of(const std::vector<int>& values, std::int64_t size) {
  const int slope = size > 1 ? values[1] - values[0] : 1;
  for (int i = 0; i < size; ++i) {
    if (values[i] != values[0] + i * slope) return std::nullopt;
  }
  return slope > 0 ? std::optional(slope) : std::nullopt;
}

}  // namespace

IndexTable IndexTable::identity(int loop_axis, int size) {
  IndexTable table{loop_axis, std::vector<int>(size)};
  std::iota(table.values.begin(), table.values.end(), 0);
  return table;
}

std::optional<NumberMap> fit(std::span<const int> table) {
  NumberMap map{table[0], {}};
  const int size = static_cast<int>(table.size());
  for (int step = 1; step < size;) {
    const int stride = table[step] - map.base, rest = size / step;
    int extent = 2;
    while (extent < rest && table[static_cast<std::size_t>(step) * extent] - map.base == stride * extent) ++extent;
    if (rest % extent != 0) return std::nullopt;
    map.digits.push_back({extent, 0, stride});
    step *= extent;
  }
  for (int i = 0; i < size; ++i) {
    if (table[i] != map.base + position(map.digits, i, 0)) return std::nullopt;
  }
  return map;
}

std::optional<std::pair<Digits, Digits>> split(const Digits& digits, int low) {
  std::pair<Digits, Digits> parts;
  for (const Digit& digit : simplify(digits)) {
    const int taken = std::min(low, digit.extent);
    if (digit.extent % taken != 0 || low % taken != 0) return std::nullopt;
    if (taken > 1) parts.first.push_back({taken, digit.axis, digit.stride});
    if (taken < digit.extent) parts.second.push_back({digit.extent / taken, digit.axis, digit.stride * taken});
    low /= taken;
  }
  if (low != 1) return std::nullopt;
  return parts;
}

Digits factorize(const Digits& digits) {
  Digits result;
  for (Digit digit : digits) {
    for (int prime = 2; digit.extent > 1; ++prime) {
      for (; digit.extent % prime == 0; digit.extent /= prime, digit.stride *= prime) {
        result.push_back({prime, digit.axis, digit.stride});
      }
    }
  }
  return result;
}

std::optional<NumberMap> register_map(const Fragment& loop, const Access& access, const Fragment& fragment) {
  const Digits loop_thread = loop.thread(), fragment_thread = fragment.thread();
  std::vector<int> table(loop.registers());
  for (int axis = 0; std::cmp_less(axis, access.size()); ++axis) {
    const IndexTable& index = access[axis];
    auto along_loop = [&](const Digits& digits, int number) {
      return index.loop_axis < 0 ? 0 : position(digits, number, index.loop_axis);
    };
    std::set<std::pair<int, int>> starts;  // of each thread, in the loop and in the fragment
    for (int thread = 0; thread < loop.threads(); ++thread) {
      starts.emplace(along_loop(loop_thread, thread), position(fragment_thread, thread, axis));
    }
    std::vector<int> known(index.values.size(), -1);
    for (int reg = 0; reg < loop.registers(); ++reg) {
      const int step = along_loop(loop.reg, reg);
      if (std::cmp_greater_equal(step + starts.rbegin()->first, index.values.size())) return std::nullopt;
      if (known[step] < 0) {
        const int distance = index.values[step];
        for (auto [in_loop, in_fragment] : starts) {
          if (index.values[step + in_loop] != distance + in_fragment) return std::nullopt;
        }
        const std::optional<int> number = register_at(fragment.reg, axis, distance);
        if (!number) return std::nullopt;
        known[step] = *number;
      }
      table[reg] += known[step];
    }
  }
  return fit(table);
}

std::optional<Fragment> fragment_for(const Fragment& loop, const Access& access, Shape fragment_shape) {
  const auto moved = map_digits(loop, [&](Digit digit, bool /*is_register*/) -> std::optional<Digit> {
    // Of `j / 32` and `j % 32`, the one that this digit moves.
    auto index = std::ranges::find_if(access, [&](const IndexTable& table) {
      return table.loop_axis == digit.axis && std::cmp_less(digit.stride, table.values.size()) &&
             table.values[digit.stride] != table.values[0];
    });
    if (index == access.end()) index = std::ranges::find(access, digit.axis, &IndexTable::loop_axis);
    if (index == access.end()) return Digit{digit.extent};
    if (std::cmp_greater_equal(digit.stride, index->values.size())) return std::nullopt;
    const int stride = index->values[digit.stride] - index->values[0];
    if (stride < 0) return std::nullopt;
    return stride == 0 ? Digit{digit.extent} : Digit{digit.extent, static_cast<int>(index - access.begin()), stride};
  });
  auto result = moved ? complete(*moved, fragment_shape) : std::nullopt;
  return result && register_map(loop, access, *result) ? result : std::nullopt;
}

std::optional<Fragment> loop_for(const Fragment& fragment, const Access& access, Shape loop_shape) {
  for (int axis = 0; std::cmp_less(axis, loop_shape.size()); ++axis) {
    if (loop_shape[axis] > 1 && std::ranges::count(access, axis, &IndexTable::loop_axis) == 0) return std::nullopt;
  }
  auto result = map_digits(fragment, [&](Digit digit, bool is_register) -> std::optional<Digit> {
    const IndexTable& index = access[digit.axis];
    const bool is_split =
        index.loop_axis >= 0 && std::ranges::count(access, index.loop_axis, &IndexTable::loop_axis) > 1;
    const auto slope =
        index.loop_axis < 0 || is_split ? std::nullopt : slope_of(index.values, loop_shape[index.loop_axis]);
    if (slope && digit.stride % *slope == 0) return Digit{digit.extent, index.loop_axis, digit.stride / *slope};
    if (index.loop_axis >= 0 && !slope) {
      // The loop's axis is split among several of the fragment's, or leaves gaps in one.
      const auto step = std::ranges::find(index.values, index.values[0] + digit.stride);
      if (step != index.values.end())
        return Digit{digit.extent, index.loop_axis, static_cast<int>(step - index.values.begin())};
      if (is_split) return std::nullopt;
    }
    return is_register ? std::optional(Digit{digit.extent}) : std::nullopt;
  });
  if (!result) return std::nullopt;

  // A loop over a part of the fragment needs fewer registers: those of the top digit that start inside it.
  *result = result->simplified();
  for (int axis = 0; std::cmp_less(axis, loop_shape.size()); ++axis) {
    for (bool trimmed = true; trimmed;) {
      trimmed = false;
      for (Digit& digit : result->reg) {
        const int needed = digit.axis == axis ? divide_up(loop_shape[axis], digit.stride) : digit.extent;
        if (needed >= digit.extent || digit.stride * digit.extent != result->span(axis)) continue;
        digit.extent = needed;
        trimmed = true;
      }
    }
  }
  *result = result->simplified();
  return !find_fault(*result, loop_shape) && register_map(*result, access, fragment) ? result : std::nullopt;
}

Fragment without_axis(const Fragment& layout, int axis) {
  const auto result = map_digits(layout, [&](Digit digit, bool /*is_register*/) {
    if (digit.axis == axis) return std::optional(Digit{digit.extent});
    return std::optional(Digit{digit.extent, digit.axis - (digit.axis > axis ? 1 : 0), digit.stride});
  });
  return result.value_or(layout).simplified();
}

Fragment with_run_first(const Fragment& layout, int axis) {
  Digits run, rest = layout.reg;
  while (true) {
    const auto next = std::ranges::find_if(
        rest, [&](const Digit& digit) { return digit.axis == axis && digit.stride == count(run); });
    if (next == rest.end()) break;
    run.push_back(*next);
    rest.erase(next);
  }
  run.insert(run.end(), rest.begin(), rest.end());
  return {simplify(run), layout.lane, layout.warp};
}

Fragment spread(Shape shape, int threads, int fast_axis, int run) {
  std::vector<int> order{fast_axis}, covered(shape.size(), 1);
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis != fast_axis) order.push_back(axis);
  }
  auto left = [&](int axis) { return divide_up(shape[axis], covered[axis]); };
  auto take = [&](Digits& digits, int axis, int extent) {
    digits.push_back({extent, axis, covered[axis]});
    covered[axis] *= extent;
  };
  // Gives `factor` threads to the first axis that they divide nearly evenly, else to the one where least is wasted.
  auto place = [&](Digits& digits, int factor, const std::vector<int>& axes) {
    constexpr double tolerable_waste = 1.1;
    int best = replica;
    double least = factor;
    for (const int axis : axes) {
      const double waste = static_cast<double>(divide_up(left(axis), factor)) * factor / left(axis);
      if (waste < least && least > tolerable_waste) std::tie(best, least) = std::pair(axis, waste);
    }
    if (best == replica) {
      digits.push_back({factor});
    } else {
      take(digits, best, factor);
    }
  };

  Fragment layout;
  take(layout.reg, fast_axis, run);
  for (int lanes = 1; lanes < warp_size; lanes *= 2) place(layout.lane, 2, order);
  std::vector<int> slow_first = order;
  std::ranges::rotate(slow_first, slow_first.begin() + 1);
  for (const Digit& prime : factorize({{threads / warp_size}})) place(layout.warp, prime.extent, slow_first);
  for (const int axis : order) take(layout.reg, axis, left(axis));
  return layout.simplified();
}

}  // namespace kiln::layout
