// Views at the least alignment that a description allows.
#include <fmt/format.h>
#include <kiln/arithmetic.h>
#include <kiln/error.h>
#include <kiln/testkit.h>

#include <algorithm>
#include <bit>

namespace kiln::testkit {
namespace {

constexpr int most_alignment = 128;  // arrays have twice that, so an odd multiple stays one
constexpr int padding_choices = 4;
constexpr std::int64_t least_buffer = 4096, most_elements = std::int64_t{1} << 40;

// The elements in `alignment` bytes, and at least one.
std::int64_t step_of(DType type, int alignment) {
  if (alignment < 1 || alignment > most_alignment || !std::has_single_bit(static_cast<unsigned>(alignment))) {
    throw Error({}, fmt::format("the alignment {} is not a power of two up to {}", alignment, most_alignment));
  }
  return max(alignment * 8 / bit_width(type), 1);
}

// One of the first few odd multiples of `step` from `least` on.
std::int64_t odd_multiple(std::int64_t step, std::int64_t least, std::uint64_t random) {
  return ((ceil_div(least, step) | 1) + 2 * static_cast<std::int64_t>(random % padding_choices)) * step;
}

[[noreturn]] void refuse_size(const Sizes& extents) {
  throw Error({}, fmt::format("a view of shape {} spans too much memory for a pool", extents.str()));
}

}  // namespace

TensorView Pool::take(DType type, const Sizes& extents, const Sizes& strides, int alignment,
                      const Initializer& initializer) {
  const TensorView layout(static_cast<void*>(nullptr), type, extents, strides);
  const std::int64_t step = step_of(type, alignment);
  std::int64_t before = 0, after = 1;  // elements below the first, and from it on
  for (int axis = 0; axis < layout.rank() && layout.size() > 0; ++axis) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(extents[axis] - 1, strides[axis], &reach) || reach > most_elements ||
        reach < -most_elements) {
      refuse_size(extents);
    }
    (reach < 0 ? before : after) += std::abs(reach);
  }

  const std::pair key(type, initializer);
  auto found = buffers_.find(key);
  const std::int64_t room = before + after + 2 * (padding_choices + 1) * step;
  if (found == buffers_.end() || found->second.used + room > found->second.array.size()) {
    const std::int64_t size = max(room, found == buffers_.end() ? least_buffer : 2 * found->second.array.size());
    const Array array = initializer.is_uninitialized()
                            ? device_.temporary(type, {size})
                            : device_.array_of(type, {size}, initializer.values(type, size, random()));
    if (found != buffers_.end()) outgrown_.push_back(found->second.array);
    found = buffers_.insert_or_assign(key, Buffer{array}).first;
  }
  Buffer& buffer = found->second;
  const std::int64_t start = odd_multiple(step, buffer.used + before, random());
  buffer.used = start + after;
  return buffer.array.restrided(extents, strides, start);
}

TensorView Pool::take(const ops::OperandSpec& spec, const Initializer& initializer) {
  const Sizes& extents = spec.sample;
  const int unit = spec.unit_axis == OperandFacts::last_axis ? extents.size() - 1 : spec.unit_axis;
  if (unit >= extents.size() || unit < OperandFacts::no_axis) {
    throw Error({}, fmt::format("'{}' has the shape {}, which has no axis {}", spec.name, extents.str(), unit));
  }
  const std::int64_t step = step_of(spec.type, spec.alignment);
  Sizes strides = extents;
  std::int64_t covered = 2;  // so that no other axis has stride 1
  const auto place = [&](int axis, std::int64_t stride) {
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, max(extents[axis], 1), &covered) || covered > most_elements)
      refuse_size(extents);
    covered = max(covered, 2);
  };
  if (unit >= 0) place(unit, 1);
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    if (axis != unit) place(axis, odd_multiple(step, covered, random()));
  }
  return take(spec.type, extents, strides, spec.alignment, initializer);
}

TensorView Pool::holding(const ops::OperandSpec& spec, std::span<const double> values) {
  const TensorView view = take(spec, Initializer::uninitialized());
  device_.write_values(view, values);
  return view;
}

void Pool::reset() {
  device_.synchronize();
  outgrown_.clear();
  for (auto& [key, buffer] : buffers_) buffer.used = 0;
}

}  // namespace kiln::testkit
