// Reads a fragment's layout by brute force.
#pragma once

#include <gmock/gmock.h>

#include <array>

#include "dialects/layout/fragment.h"

namespace kiln::layout {

using Place = std::array<int, 2>;

/// The row and column that register `reg` of `thread` holds. Shares no code with `position`.
inline Place place_of(const Fragment& layout, int thread, int reg) {
  Place place{};
  const auto add = [&](const Digits& digits, int number) {
    for (const Digit& digit : digits) {
      if (digit.axis != replica) place.at(digit.axis) += number % digit.extent * digit.stride;
      number /= digit.extent;
    }
  };
  add(layout.reg, reg);
  add(layout.lane, thread % warp_size);
  add(layout.warp, thread / warp_size);
  return place;
}

}  // namespace kiln::layout
