// Layouts of shared tiles.
//
// A tile is cut along its unit axis into panels. A panel is a stack of lines, one for each index of the other axes in
// row-major order, and is what one TMA box writes. In a swizzled tile the 16-byte pieces of a line are permuted by the
// line's number, as TMA and wgmma do it, so that eight consecutive lines meet all banks.
#pragma once

#include <cstdint>
#include <vector>

#include "dialects/layout/fragment.h"

namespace kiln::layout {

inline constexpr int vector_bytes = 16;

struct Shared {
  std::vector<std::int64_t> shape;
  int bits = 0;  // of an element
  int unit_axis = 0;
  int line_bytes = 0;
  bool swizzled = false;

  /// Panels of the widest swizzle, up to `widest`, that divides the row; plain rows if there is none.
  static Shared choose(Shape shape, int bits, int unit_axis, int widest = 128);

  int row_bytes() const { return static_cast<int>((shape[unit_axis] * bits + 7) / 8); }
  int panels() const { return row_bytes() / line_bytes; }
  int lines() const;
  /// How many lines one step along `axis` passes.
  int line_stride(int axis) const;
  /// 16 where there is no swizzle, as the hardware counts.
  int swizzle_bytes() const { return swizzled ? line_bytes : vector_bytes; }
  /// Panels are padded to eight lines, so that each starts the swizzle anew.
  int panel_bytes() const { return (panels() > 1 ? (lines() + 7) / 8 * 8 : lines()) * line_bytes; }
  int alignment() const { return 8 * swizzle_bytes(); }
  /// Padded to the alignment.
  int bytes() const { return (panels() * panel_bytes() + alignment() - 1) / alignment() * alignment(); }

  /// The byte in which the element starts.
  int offset(std::span<const int> coordinates) const;
};

/// The passes over the banks that a warp needs to access `bytes` at each of 32 `offsets`, over the fewest possible.
int conflict_ways(std::span<const int> offsets, int bytes);

}  // namespace kiln::layout
