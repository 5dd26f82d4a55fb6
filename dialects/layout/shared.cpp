#include "dialects/layout/shared.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace kiln::layout {

Shared Shared::choose(Shape shape, int bits, int unit_axis, int widest) {
  Shared layout{{shape.begin(), shape.end()}, bits, unit_axis};
  layout.line_bytes = layout.row_bytes();
  if (layout.lines() < 8) return layout;
  for (int width = widest; width > vector_bytes && !layout.swizzled; width /= 2) {
    if (layout.row_bytes() % width == 0) std::tie(layout.line_bytes, layout.swizzled) = std::pair(width, true);
  }
  return layout;
}

int Shared::lines() const { return line_stride(-1); }

int Shared::line_stride(int axis) const {
  std::int64_t stride = 1;
  for (int inner = axis + 1; std::cmp_less(inner, shape.size()); ++inner) {
    if (inner != unit_axis) stride *= shape[inner];
  }
  return static_cast<int>(stride);
}

int Shared::offset(std::span<const int> coordinates) const {
  const int column = coordinates[unit_axis] * bits / 8;
  int plain = column / line_bytes * panel_bytes() + column % line_bytes;
  for (int axis = 0; std::cmp_less(axis, shape.size()); ++axis) {
    if (axis != unit_axis) plain += coordinates[axis] * line_stride(axis) * line_bytes;
  }
  return plain ^ ((plain >> 3) & (swizzle_bytes() - vector_bytes));
}

int conflict_ways(std::span<const int> offsets, int bytes) {
  constexpr int banks = 32, word = 4;
  const int words = std::max(bytes / word, 1), lanes_per_pass = warp_size / words;
  std::size_t worst = 1;
  for (int first = 0; first < warp_size; first += lanes_per_pass) {
    std::array<std::set<int>, banks> wanted;
    for (const int offset : offsets.subspan(first, lanes_per_pass)) {
      for (int at = offset / word; at < offset / word + words; ++at)
        wanted.at(static_cast<unsigned>(at) % banks).insert(at);
    }
    for (const std::set<int>& bank : wanted) worst = std::max(worst, bank.size());
  }
  return static_cast<int>(worst);
}

}  // namespace kiln::layout
