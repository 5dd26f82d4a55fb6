// The geometry of views.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/view.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace kiln {
namespace {

Sizes row_major(const Sizes& extents, DType type) {
  Sizes strides = extents;
  std::int64_t stride = 1;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(extents[axis], 1), &stride) || stride > std::int64_t{1}
                                                                                                          << 56) {
      throw Error({}, fmt::format("a tensor of shape {} is too large to address", extents.str()));
    }
    if (bit_width(type) == 4) stride += stride % 2;
  }
  return strides;
}

// The last axis along which elements are adjacent, or -1.
int adjacent_axis(const TensorView& view) {
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.stride(axis) == 1) return axis;
  }
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.extent(axis) <= 1) return axis;
  }
  return -1;
}

// DLPack's type codes, as of version 1.1.
std::optional<DType> from_dlpack_code(int code, int bits) {
  constexpr std::array<std::pair<int, DType>, 19> codes = {{{0, i64},
                                                            {0, i32},
                                                            {0, i16},
                                                            {0, i8},
                                                            {0, i4},
                                                            {1, u64},
                                                            {1, u32},
                                                            {1, u16},
                                                            {1, u8},
                                                            {1, u4},
                                                            {2, f64},
                                                            {2, f32},
                                                            {2, f16},
                                                            {4, bf16},
                                                            {6, boolean},
                                                            {10, e4m3},
                                                            {12, e5m2},
                                                            {14, e8m0},
                                                            {17, e2m1}}};
  for (const auto& [known, type] : codes) {
    if (known == code && bit_width(type) == bits) return type;
  }
  return std::nullopt;
}

}  // namespace

Sizes::Sizes(std::span<const std::int64_t> values) {
  for (const std::int64_t value : values) push_back(value);
}

void Sizes::push_back(std::int64_t value) {
  if (size_ == max_rank) throw Error({}, fmt::format("a tensor may have at most {} axes", max_rank));
  values_[size_++] = value;
}

std::string Sizes::str() const { return fmt::format("({})", fmt::join(begin(), end(), ", ")); }

TensorView::TensorView(void* data, DType type, const Sizes& extents, const Sizes& strides, Memory memory)
    : data_(data), extents_(extents), strides_(strides), type_(type), memory_(memory) {
  if (extents.size() != strides.size()) {
    throw Error({}, fmt::format("a view of shape {} cannot have the strides {}", extents.str(), strides.str()),
                "give one stride for each axis");
  }
  for (const std::int64_t extent : extents) {
    if (extent < 0) throw Error({}, fmt::format("the shape {} has a negative extent", extents.str()));
  }
}

TensorView::TensorView(void* data, DType type, const Sizes& extents, Memory memory)
    : TensorView(data, type, extents, row_major(extents, type), memory) {}

TensorView::TensorView(const void* data, DType type, const Sizes& extents, const Sizes& strides, Memory memory)
    : TensorView(const_cast<void*>(data), type, extents, strides, memory) {
  read_only_ = true;
}

TensorView::TensorView(const void* data, DType type, const Sizes& extents, Memory memory)
    : TensorView(data, type, extents, row_major(extents, type), memory) {}

TensorView TensorView::from_dlpack_fields(void* data, int device_type, int device_id, std::array<int, 3> type, int rank,
                                          const std::int64_t* shape, const std::int64_t* strides) {
  constexpr int cpu = 1, cuda = 2, pinned = 3, managed = 13;
  const bool on_host = device_type == cpu || device_type == pinned;
  if (!on_host && device_type != cuda && device_type != managed) {
    throw Error({}, fmt::format("DLPack's device type {} is neither the CPU nor a CUDA GPU", device_type));
  }
  const auto [code, bits, lanes] = type;
  const std::optional<DType> element = from_dlpack_code(code, bits);
  const bool paired = bits == 4 && lanes == 2;
  if (!element || (lanes != 1 && !paired)) {
    throw Error({}, fmt::format("Kiln has no type for DLPack's code {} with {} bits and {} lanes", code, bits, lanes));
  }
  if (rank < 0 || (rank > 0 && shape == nullptr)) throw Error({}, "this DLPack tensor has no valid shape");
  const Sizes extents(std::span(shape, static_cast<std::size_t>(rank)));
  // DLPack leaves no gap between compact rows of 4-bit elements.
  const Sizes steps =
      strides != nullptr ? Sizes(std::span(strides, static_cast<std::size_t>(rank))) : row_major(extents, u8);
  TensorView view(data, paired ? u8 : *element, extents, steps, on_host ? Memory::host : Memory::gpu);
  if (device_type == cuda) view.gpu_index_ = device_id;
  return paired ? view.reinterpreted(*element) : view;
}

int TensorView::from_last(int axis, int count) const {
  if (axis < -count || axis >= count) throw Error({}, fmt::format("a view of {} has no axis {}", str(), axis));
  return axis < 0 ? axis + count : axis;
}

std::int64_t TensorView::size() const {
  std::uint64_t count = 1;
  for (const std::int64_t extent : extents_) count *= extent;
  return static_cast<std::int64_t>(count);
}

bool TensorView::is_row_major() const {
  if (size() == 0) return true;
  const Sizes dense = row_major(extents_, type_);
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents_[axis] > 1 && strides_[axis] != dense[axis]) return false;
  }
  return true;
}

std::string TensorView::str() const { return fmt::format("{} {}", dtype_name(type_), extents_.str()); }

TensorView TensorView::transposed(int first, int second) const {
  TensorView result = *this;
  std::swap(result.extents_[checked(first)], result.extents_[checked(second)]);
  std::swap(result.strides_[checked(first)], result.strides_[checked(second)]);
  return result;
}

TensorView TensorView::sliced(int axis, std::int64_t start, std::int64_t length, std::int64_t step) const {
  axis = checked(axis);
  const std::int64_t extent = extents_[axis];
  std::int64_t last = 0;
  const bool within = length == 0 ? start >= 0 && start <= extent
                                  : length > 0 && start >= 0 && start < extent &&
                                        !__builtin_mul_overflow(length - 1, step, &last) && last >= -start &&
                                        last < extent - start;
  if (!within) {
    throw Error({}, fmt::format("axis {} of a view of {} does not hold {} elements from {} in steps of {}", axis, str(),
                                length, start, step));
  }
  Sizes extents = extents_, strides = strides_;
  extents[axis] = length;
  if (length > 1) strides[axis] *= step;
  return restrided(extents, strides, length == 0 ? 0 : start * strides_[axis]);
}

TensorView TensorView::indexed(int axis, std::int64_t index) const {
  Sizes extents, strides;
  for (int kept = 0; kept < rank(); ++kept) {
    if (kept == checked(axis)) continue;
    extents.push_back(extents_[kept]);
    strides.push_back(strides_[kept]);
  }
  return sliced(axis, index, 1).restrided(extents, strides);
}

TensorView TensorView::broadcast(int axis, std::int64_t extent) const {
  axis = from_last(axis, rank() + 1);
  Sizes extents, strides;
  for (int at = 0; at <= rank(); ++at) {
    const int old = at < axis ? at : at - 1;
    extents.push_back(at == axis ? extent : extents_[old]);
    strides.push_back(at == axis ? 0 : strides_[old]);
  }
  return restrided(extents, strides);
}

TensorView TensorView::reinterpreted(DType type) const {
  TensorView result = *this;
  result.type_ = type;
  const int from = bit_width(type_), to = bit_width(type);
  if (from == to) return result;
  const int unit = adjacent_axis(*this);
  bool whole = unit >= 0;
  for (int axis = 0; whole && axis < rank(); ++axis) {
    std::int64_t& scaled = axis == unit ? result.extents_[axis] : result.strides_[axis];
    whole = scaled * from % to == 0 || (axis != unit && extents_[axis] < 2);
    scaled = scaled * from / to;
  }
  if (!whole) {
    throw Error(
        {}, fmt::format("a view of {} with strides {} cannot be read as {}", str(), strides_.str(), dtype_name(type)),
        "it needs an axis of stride 1, and that axis and each other stride must hold whole elements");
  }
  result.strides_[unit] = 1;
  return result;
}

TensorView TensorView::restrided(const Sizes& extents, const Sizes& strides, std::int64_t offset) const {
  if (bit_width(type_) == 4 && offset % 2 != 0) {
    throw Error({}, fmt::format("a view of {} cannot start in the middle of a byte", str()),
                "start at an even element");
  }
  TensorView result(data_, type_, extents, strides, memory_);
  if (data_ != nullptr) result.data_ = static_cast<char*>(data_) + offset * bit_width(type_) / 8;
  result.read_only_ = read_only_;
  result.gpu_index_ = gpu_index_;
  return result;
}

TensorView TensorView::on_gpu(int index) const {
  TensorView result = *this;
  result.memory_ = Memory::gpu;
  result.gpu_index_ = index;
  return result;
}

}  // namespace kiln
