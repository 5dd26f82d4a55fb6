// The layouts that the generator gives some tiles and loops.
#include "tools/fuzz/generator.h"

#include <utility>

namespace kiln::fuzz {

// The digits are dealt in an order that differs from their order in the lane and warp numbers.
std::optional<FragmentLayout> Generator::fragment_layout(const Shape& shape) {
  FragmentLayout layout;
  layout.lane.assign(5, {2});
  for (int warps = threads_ / 32, factor = 2; warps > 1; ++factor) {
    for (; warps % factor == 0; warps /= factor) layout.warp.push_back({factor});
  }
  std::vector<LayoutDigit*> waiting;
  for (std::vector<LayoutDigit>* digits : {&layout.lane, &layout.warp}) {
    for (LayoutDigit& digit : *digits) waiting.push_back(&digit);
  }

  const int rank = static_cast<int>(shape.size());
  Shape covered(rank, 1);
  auto deal = [&](LayoutDigit& digit) {
    const int first = choices_.below(rank);
    for (int turn = 0; turn < rank && digit.axis < 0; ++turn) {
      const int axis = rank - 1 - (first + turn) % rank;
      if (covered[axis] < shape[axis])
        digit = {digit.extent, axis, std::exchange(covered[axis], covered[axis] * digit.extent)};
    }
  };
  if (LayoutDigit run{choices_.pick({1, 2, 4, 8, 3})}; run.extent > 1) {
    deal(run);
    if (run.axis >= 0) layout.reg.push_back(run);
  }
  // Those that are left over make copies.
  for (const int copies = choices_.pick({0, 0, 1, 2}); std::ssize(waiting) > copies;) {
    const auto next = waiting.begin() + (choices_.chance(30) ? choices_.below(static_cast<int>(waiting.size())) : 0);
    deal(**next);
    waiting.erase(next);
  }
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (covered[axis] < shape[axis]) layout.reg.push_back({ceil_div(shape[axis], covered[axis]), axis, covered[axis]});
  }
  int registers = 1;
  for (const LayoutDigit& digit : layout.reg) registers *= digit.extent;
  return registers <= 128 ? std::optional(layout) : std::nullopt;
}

SharedLayout Generator::shared_layout(DType type, const Shape& shape) {
  const int axis = static_cast<int>(shape.size()) - 1 - choices_.below(static_cast<int>(shape.size()));
  const int row = ceil_div(shape[axis] * bit_width(type), 8), line = choices_.pick({128, 64, 32, 16, 256});
  if (row % line != 0) return {axis, row};
  return {axis, line, line >= 32 && line <= 128 && !choices_.chance(30)};
}

}  // namespace kiln::fuzz
