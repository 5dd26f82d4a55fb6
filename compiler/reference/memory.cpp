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

// Visits `count` bits of the element at `place`, from its bit `first` on.
void visit_bits(const TileState& tile, std::int64_t place, int first, int count, int at, TileState::Visit visitor) {
  if (!tile.source) return visitor(tile.cells[place], first, count, at);
  const TileState& source = *tile.source;
  const int width = bit_width(source.type), piece = std::min(count, width);
  for (int done = 0; done < count; done += piece) {
    const std::int64_t bit = place * bit_width(tile.type) + first + done;
    std::int64_t rest = bit / width, there = source.origin;
    for (std::size_t axis = source.shape.size(); axis-- > 0; rest /= source.shape[axis])
      there += rest % source.shape[axis] * source.strides[axis];
    visit_bits(source, there, static_cast<int>(bit % width), piece, at + done, visitor);
  }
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

TileState TileState::whole(DType type, llvm::ArrayRef<std::int64_t> shape, Cell* cells, const TileState* source) {
  TileState tile{type, cells, source, 0, Indices(shape), Indices(shape.size(), 1)};
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) tile.strides[axis - 1] = tile.strides[axis] * shape[axis];
  return tile;
}

std::int64_t TileState::place_of(llvm::ArrayRef<std::int64_t> indices) const {
  std::int64_t place = origin;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) place += indices[axis] * strides[axis];
  return place;
}

void TileState::visit(llvm::ArrayRef<std::int64_t> indices, Visit visitor) const {
  visit_bits(*this, place_of(indices), 0, bit_width(type), 0, visitor);
}

std::optional<Code> TileState::read(llvm::ArrayRef<std::int64_t> indices) const {
  Code code = 0, missing = 0;
  visit(indices, [&](const Cell& cell, int first, int count, int at) {
    code |= truncated(cell.code >> first, count) << at;
    missing |= truncated(~cell.written >> first, count);
  });
  return missing == 0 ? std::optional(code) : std::nullopt;
}

void TileState::write(llvm::ArrayRef<std::int64_t> indices, Code code) const {
  visit(indices, [&](Cell& cell, int first, int count, int at) {
    const Code mask = truncated(~Code{0}, count) << first;
    cell = {(cell.code & ~mask) | (code >> at << first & mask), cell.written | mask};
  });
}

}  // namespace kiln::reference
