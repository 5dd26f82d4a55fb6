#include "dialects/layout/fragment.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::layout {

int count(const Digits& digits) {
  int product = 1;
  for (const Digit& digit : digits) product *= digit.extent;
  return product;
}

int position(const Digits& digits, int number, int axis) {
  int sum = 0;
  for (const Digit& digit : digits) {
    if (digit.axis == axis) sum += number % digit.extent * digit.stride;
    number /= digit.extent;
  }
  return sum;
}

Digits simplify(const Digits& digits) {
  Digits result;
  for (const Digit& digit : digits) {
    if (digit.extent == 1) continue;
    if (!result.empty() && result.back().axis == digit.axis &&
        result.back().stride * result.back().extent == digit.stride) {
      result.back().extent *= digit.extent;
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

Digits Fragment::thread() const {
  Digits digits = lane;
  digits.insert(digits.end(), warp.begin(), warp.end());
  return digits;
}

int Fragment::span(int axis) const {
  int last = 0;
  for (const Digits* digits : {&reg, &lane, &warp}) last += position(*digits, count(*digits) - 1, axis);
  return last + 1;
}

bool Fragment::has_replicas() const {
  return std::ranges::any_of(thread(), [](const Digit& digit) { return digit.axis == replica && digit.extent > 1; });
}

std::optional<std::string> find_fault(const Fragment& layout, Shape shape) {
  constexpr std::int64_t most_positions = std::int64_t{1} << 28;
  const int rank = static_cast<int>(shape.size());
  Digits all = layout.thread();
  all.insert(all.end(), layout.reg.begin(), layout.reg.end());
  std::int64_t positions = 1;
  for (const Digit& digit : all) {
    if (digit.extent < 1 || digit.axis < replica || digit.axis >= rank ||
        (digit.axis == replica) != (digit.stride == 0)) {
      return fmt::format("the digit ({}, {}, {}) does not fit a tile of rank {}", digit.extent, digit.axis,
                         digit.stride, rank);
    }
    positions *= digit.extent;
    if (positions > most_positions) return "it has too many positions";
  }
  if (count(layout.lane) != warp_size) return fmt::format("its lane digits count {}, not 32", count(layout.lane));
  if (std::ranges::any_of(layout.reg, [](const Digit& digit) { return digit.axis == replica && digit.extent > 1; })) {
    return "a register digit is a replica";
  }
  std::ranges::sort(all, {}, &Digit::stride);
  for (int axis = 0; axis < rank; ++axis) {
    int covered = 1;
    for (const Digit& digit : all) {
      if (digit.axis != axis || digit.extent == 1) continue;
      if (digit.stride != covered)
        return fmt::format("axis {} has a stride of {} where {} is next", axis, digit.stride, covered);
      covered *= digit.extent;
    }
    if (covered < shape[axis])
      return fmt::format("it covers {} of the {} places along axis {}", covered, shape[axis], axis);
  }
  return std::nullopt;
}

}  // namespace kiln::layout
