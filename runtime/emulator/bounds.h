// Which addresses belong to a tensor, exactly: the padding between its rows does not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kiln::runtime::emulator {

/// Positions count nibbles from element zero, so 4-bit tensors need no special case.
class Bounds {
 public:
  /// `extents` and `strides` are in elements.
  Bounds(std::span<const std::int64_t> extents, std::span<const std::int64_t> strides, int element_bits);

  bool contains(std::int64_t first, std::int64_t nibbles) const;

 private:
  struct Axis {
    std::int64_t extent = 1, stride = 1;
    std::int64_t reach = 0;  // the last position that the axes after this one can add
  };

  bool contains_run(std::size_t axis, std::int64_t position, std::int64_t nibbles) const;

  std::vector<Axis> axes_;  // by falling stride, all positive; the last has stride 1
  std::int64_t lowest_ = 0, highest_ = -1;
};

}  // namespace kiln::runtime::emulator
