#include "compiler/reference/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace kiln::reference {
namespace {

std::uint8_t* byte_at(std::uint64_t place) { return reinterpret_cast<std::uint8_t*>(place / 2); }

// Addresses wrap, as a view may start far outside its parent.
std::uint64_t distance(DType type, std::int64_t index, std::int64_t stride) {
  return static_cast<std::uint64_t>(index) * static_cast<std::uint64_t>(stride) * (bit_width(type) / 4);
}

// `bound - start`, kept between 0 and `length`.
std::int64_t relative(std::int64_t bound, std::int64_t start, std::int64_t length) {
  if (bound <= start || length <= 0) return 0;
  return static_cast<std::int64_t>(std::min(static_cast<std::uint64_t>(bound) - static_cast<std::uint64_t>(start),
                                            static_cast<std::uint64_t>(length)));
}

}  // namespace

std::optional<std::uint64_t> TensorState::locate(llvm::ArrayRef<std::int64_t> indices) const {
  if (empty) return std::nullopt;
  std::uint64_t place = origin;
  for (std::size_t number = 0; number < indices.size(); ++number) {
    const Axis& axis = axes[number];
    if (indices[number] < axis.begin || indices[number] >= axis.end) return std::nullopt;
    place += distance(type, indices[number], axis.stride);
  }
  return place;
}

Code TensorState::read(std::uint64_t place) const {
  if (bit_width(type) == 4) return *byte_at(place) >> (place % 2 * 4) & 0xF;
  Code code = 0;
  std::memcpy(&code, byte_at(place), bit_width(type) / 8);
  return type == boolean ? code != 0 : code;
}

void TensorState::write(std::uint64_t place, Code code) const {
  if (bit_width(type) == 4) {
    const std::uint64_t shift = place % 2 * 4;
    *byte_at(place) = static_cast<std::uint8_t>((*byte_at(place) & ~(0xFU << shift)) | code << shift);
  } else {
    std::memcpy(byte_at(place), &code, bit_width(type) / 8);
  }
}

TensorState TensorState::view(llvm::ArrayRef<int> kinds, llvm::ArrayRef<std::int64_t> bounds) const {
  TensorState part{type, origin, {}, empty, trusted};
  for (std::size_t number = 0; number < kinds.size(); bounds = bounds.drop_front(kinds[number++])) {
    const Axis& axis = axes[number];
    if (kinds[number] == 0) {
      part.axes.push_back(axis);
      continue;
    }
    const std::int64_t start = bounds[0];
    part.origin += distance(type, start, axis.stride);
    if (kinds[number] == 1) {
      part.empty |= start < axis.begin || start >= axis.end;
    } else {
      part.axes.push_back({relative(axis.extent, start, bounds[1]), axis.stride, relative(axis.begin, start, bounds[1]),
                           relative(axis.end, start, bounds[1])});
    }
  }
  return part;
}

bool is_mapped(std::uint64_t place) {
  static const auto page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return msync(reinterpret_cast<void*>(place / 2 / page_bytes * page_bytes), 1, MS_ASYNC) == 0;
}

Cell& TileState::at(llvm::ArrayRef<std::int64_t> indices) const {
  Cell* cell = origin;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) cell += indices[axis] * strides[axis];
  return *cell;
}

}  // namespace kiln::reference
