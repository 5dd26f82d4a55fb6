#include "runtime/emulator/bounds.h"

#include <algorithm>
#include <cstdlib>

namespace kiln::runtime::emulator {

Bounds::Bounds(std::span<const std::int64_t> extents, std::span<const std::int64_t> strides, int element_bits) {
  const std::int64_t nibbles = element_bits / 4;
  std::vector<Axis> given;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] <= 0) return;
    if (extents[i] == 1 || strides[i] == 0) continue;
    given.push_back({extents[i], std::abs(strides[i]) * nibbles});
    if (strides[i] < 0) lowest_ += (extents[i] - 1) * strides[i] * nibbles;
  }
  std::ranges::sort(given, {}, &Axis::stride);

  // An axis that leaves no gap only lengthens the one before it.
  axes_.push_back({nibbles, 1});
  for (const Axis& axis : given) {
    Axis& inner = axes_.back();
    if (axis.stride % inner.stride == 0 && axis.stride <= inner.stride * inner.extent) {
      inner.extent += (axis.extent - 1) * (axis.stride / inner.stride);
    } else {
      axes_.push_back({axis.extent, axis.stride, inner.reach + (inner.extent - 1) * inner.stride});
    }
  }
  std::ranges::reverse(axes_);
  highest_ = lowest_ + axes_[0].reach + (axes_[0].extent - 1) * axes_[0].stride;
}

// Axes may interleave, so more than one index of an axis may need trying.
bool Bounds::contains_run(std::size_t axis, std::int64_t position, std::int64_t nibbles) const {
  const auto& [extent, stride, reach] = axes_[axis];
  if (axis + 1 == axes_.size()) return position + nibbles <= extent;
  for (std::int64_t i = std::min(extent - 1, position / stride); i >= 0 && position - i * stride <= reach; --i) {
    if (contains_run(axis + 1, position - i * stride, nibbles)) return true;
  }
  return false;
}

bool Bounds::contains(std::int64_t first, std::int64_t nibbles) const {
  if (axes_.empty() || first < lowest_ || first > highest_) return false;
  if (contains_run(0, first - lowest_, nibbles)) return true;
  // The run may pass from one row into another that happens to adjoin it.
  for (std::int64_t i = 0; i < nibbles; ++i) {
    if (!contains_run(0, first - lowest_ + i, 1)) return false;
  }
  return true;
}

}  // namespace kiln::runtime::emulator
