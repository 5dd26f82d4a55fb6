#include "compiler/analysis/lines.h"

#include <llvm/ADT/STLExtras.h>

#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using Level = LineDigit::Level;

Lines::Lines(const layout::Fragment& layout, int axis) {
  auto counted = [&](int extent) { return layout::Digit{extent, 0, std::exchange(count, count * extent)}; };
  int weight = 1;
  for (const layout::Digit& digit : layout::factorize(layout.thread())) {
    const Level level = weight < layout::warp_size ? Level::lane : Level::warp;
    if (digit.axis == axis) along.push_back({level, digit.extent, digit.stride, weight});
    const bool moves_across = digit.axis != axis && digit.axis != layout::replica;
    number_by_thread.push_back(moves_across ? counted(digit.extent) : layout::Digit{digit.extent});
    weight *= digit.extent;
  }
  number_by_thread = layout::simplify(number_by_thread);
  weight = 1;
  for (const layout::Digit& digit : layout::simplify(layout.reg)) {
    if (digit.axis == axis) {
      along.push_back({Level::reg, digit.extent, digit.stride, weight});
    } else {
      first_registers.push_back({digit.extent, 0, weight});
      number_by_count.push_back(counted(digit.extent));
    }
    weight *= digit.extent;
  }
  std::ranges::sort(along, {}, &LineDigit::stride);
}

layout::Digits Lines::of_level(llvm::ArrayRef<LineDigit> digits, Level level, int LineDigit::* measure) {
  layout::Digits chosen;
  for (const LineDigit& digit : digits) {
    if (digit.level == level) chosen.push_back({digit.extent, 0, digit.*measure});
  }
  return layout::simplify(chosen);
}

llvm::ArrayRef<LineDigit> Lines::within_segment() const {
  return llvm::ArrayRef(along).take_until([](const LineDigit& digit) { return digit.level == Level::warp; });
}

int Lines::shared_segments() const {
  int segments = across_segments().empty() ? 0 : count;
  for (const LineDigit& digit : across_segments()) segments *= digit.extent;
  return segments;
}

}  // namespace kiln::compiler
