// The generator's tensors, tiles and parts of them.
#include <algorithm>
#include <climits>
#include <numeric>

#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

DType Generator::element_type() {
  if (!choices_.chance(35)) return choices_.pick({i32, f32, f16, f16, bf16});
  return choices_.pick({i8, u8, e4m3, e5m2, f64, i64, i16, u16, u32, u64, i4, u4, e2m1, boolean});
}

Shape Generator::tile_shape() {
  if (!visible_.tiles.empty() && choices_.chance(55)) {
    Shape shape = choices_.pick(visible_.tiles).shape;
    if (choices_.chance(15)) std::ranges::reverse(shape);
    return shape;
  }
  const int rank = choices_.pick({1, 2, 2, 2, 2, 3, 4});
  const bool odd = choices_.chance(50);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const int most = rank == 1 ? 300 : rank == 2 ? 70 : axis + 1 == rank ? 40 : 9 - rank;
    shape.push_back(odd || most < 8 ? choices_.between(1, most)
                                    : std::min(choices_.pick({8, 16, 32, 64, 64, 128, 256}), most / 32 * 32));
  }
  return shape;
}

Global Generator::declare(Argument::Kind kind, DType type, const Shape& extents, Argument::Content content) {
  const bool has_dims = choices_.chance(60);
  const auto layout = static_cast<Argument::Layout>(choices_.chance(tuned_ ? 10 : 30) ? choices_.between(1, 4) : 0);
  const bool by_address = kind <= Argument::Kind::inout && choices_.chance(tuned_ ? 3 : 10);
  return script_.tensor({{}, kind, type, extents, has_dims, content, layout, by_address});
}

// Room for a few windows, often with a ragged edge.
static Shape around(Choices& choices, Shape shape) {
  for (int& extent : shape) {
    const int windows = choices.between(1, shape.size() > 2 ? 2 : 4);
    extent = extent * windows - (choices.chance(40) ? choices.below(extent) : 0);
  }
  return shape;
}

// A tensor of small integers that can be copied to `type`, with at least the axes of `window`.
Global Generator::readable(DType type, const Shape& window) {
  std::vector<Global> known;
  auto fits = [&](const Global& tensor) {
    return tensor.rank() >= std::ssize(window) && keeps_small(tensor.type, type);
  };
  for (const Global& tensor : inputs_) {
    if (fits(tensor)) known.push_back(tensor);
  }
  const bool writable = choices_.chance(25);
  if (writable && !visible_.written.starts_with("Y")) return scratch(type, window);
  if (!known.empty() && choices_.chance(50)) return choices_.pick(known);
  const DType other = choices_.chance(25) ? element_type() : type;
  Shape extents = around(choices_, window);
  if (choices_.chance(20)) extents.insert(extents.begin(), 3);
  return inputs_.emplace_back(declare(Argument::Kind::input, keeps_small(other, type) ? other : type, extents));
}

// The block's own part of a tensor of small integers that is read and written. It can be copied to and from `type`.
Global Generator::scratch(DType type, const Shape& window) {
  auto fits = [&](const Global& tensor) {
    return tensor.rank() > std::ssize(window) && keeps_small(tensor.type, type) && keeps_small(type, tensor.type);
  };
  auto found = std::ranges::find_if(scratches_, fits);
  if (found == scratches_.end()) {
    Shape extents = around(choices_, window);
    extents.insert(extents.begin(), columns_ * rows_);
    const auto kind = choices_.chance(25) ? Argument::Kind::zeroed_workspace : Argument::Kind::inout;
    found = scratches_.insert(found, declare(kind, type, extents));
  }
  std::vector<Part> parts(found->rank());
  parts[0] = {place_[2]};
  return script_.let(found->slice(parts));
}

Global Generator::part_of(const Global& tensor) {
  if (far_ && choices_.chance(25)) {
    // A view that starts far before the tensor, and perhaps one of that which comes back to it.
    const int axis = choices_.below(tensor.rank());
    std::vector<Part> parts(tensor.rank()), back(tensor.rank());
    const bool returns = choices_.chance(60);
    parts[axis].push_back(returns ? number(-2000000000) : far_integer());
    parts[axis].push_back(script_.run_time(INT_MAX));
    const Global far = script_.let(tensor.slice(parts));
    back[axis].push_back(returns ? integer() % 5 + 2000000000 : far_integer());
    back[axis].push_back(number(tensor.shape[axis]));
    return script_.let(far.slice(back));
  }
  if (!choices_.chance(30)) return tensor;
  std::vector<Part> parts;
  for (const int extent : tensor.shape) {
    Part& part = parts.emplace_back();
    if (!choices_.chance(60)) continue;
    part.push_back(integer());
    part[0] = part[0] * choices_.pick({1, 16});
    part.push_back(number(extent - choices_.below(extent + 1)));
  }
  return part_of(script_.let(tensor.slice(parts)));
}

Terms Generator::start_in(const Global& tensor, const Shape& window, bool may_be_far) {
  Terms start;
  for (int axis = static_cast<int>(window.size()) - tensor.rank(); axis < std::ssize(window); ++axis) {
    if (far_ && may_be_far && choices_.chance(15)) {
      start.push_back(far_integer());
      continue;
    }
    const Term step = choices_.chance(60) ? integer() : Term(0);
    start.push_back(axis >= 0 && !choices_.chance(25) ? step * window[axis] : step);
  }
  return start;
}

Buffer Generator::new_tile(DType type, const Shape& shape, int shared_percent) {
  constexpr int most_shared_bytes = 50 * 1024;
  const int bytes = std::reduce(shape.begin(), shape.end(), bit_width(type), std::multiplies()) / 8;
  const bool wanted = shared_percent > 50 ? !choices_.chance(100 - shared_percent)
                                          : choices_.chance(shared_percent) && shared_percent > 0;
  const bool shared = wanted && visible_.shared_bytes + bytes <= most_shared_bytes;
  if (shared) visible_.shared_bytes += bytes;
  if (choices_.chance(6)) return new_view(type, shape, shared);
  if (!choices_.chance(tuned_ ? 3 : 12)) return script_.tile(shared, type, shape);
  if (shared) return script_.tile(type, shape, shared_layout(type, shape));
  const std::optional<FragmentLayout> layout = fragment_layout(shape);
  return layout ? script_.tile(type, shape, *layout) : script_.tile(false, type, shape);
}

Buffer Generator::new_written_tile(DType type, const Shape& shape, int shared_percent) {
  const Buffer tile = new_tile(type, shape, shared_percent);
  write(tile, true);
  return visible_.tiles.emplace_back(tile);
}

Buffer Generator::part_of(const Buffer& tile) {
  if (choices_.chance(8)) return part_of(script_.let(reshaped(tile, reshape_of(tile.shape))));
  if (!choices_.chance(20)) return tile;
  std::vector<Part> parts;
  for (const int extent : tile.shape) {
    const int kind = choices_.below(4), length = kind == 1 ? std::max(extent / 2, 1) : choices_.between(1, extent);
    Part& part = parts.emplace_back();
    if (kind == 1) part = {index_below(extent / length, 0) * length, length};
    if (kind == 2) part = {index_below(extent - length + 1, 0), length};
    if (kind == 3) part = {index_below(extent, 0)};
  }
  return script_.let(tile.slice(parts));
}

// The later that a tile was made, the likelier it is. In a parallel loop, so is one of the loop's shape.
std::optional<Buffer> Generator::find_tile(const std::function<bool(const Buffer&)>& fits) {
  std::vector<Buffer> found;
  for (const Buffer& tile : visible_.tiles) {
    if (fits(tile)) found.insert(found.begin(), tile.shape == visible_.extents ? 3 : 1, tile);
  }
  if (found.empty()) return std::nullopt;
  return choices_.chance(70) ? choices_.pick(found) : found.front();
}

Buffer Generator::some_tile() {
  if (const auto tile = find_tile([](const Buffer&) { return true; })) return *tile;
  const DType type = element_type();
  return new_written_tile(type, tile_shape(), 50);
}

}  // namespace kiln::fuzz
