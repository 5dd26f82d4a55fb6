#include "tools/kilnc/arrays.h"

#include <fmt/format.h>

namespace kiln::kilnc {
namespace {

std::vector<std::int64_t> stored_shape(const TensorView& view) {
  std::vector<std::int64_t> shape(view.extents().begin(), view.extents().end());
  if (bit_width(view.dtype()) == 4 && !shape.empty()) shape.back() -= shape.back() / 2;
  return shape;
}

}  // namespace

void check_stored_type(const NpyArray& array, const std::string& path, const std::string& name, DType type,
                       const SourceLine& where) {
  const NpyType wanted = NpyType::of(type);
  // Libraries that add bf16 and fp8 to NumPy save them as plain bytes.
  const bool as_bits = wanted.kind == 'u' && (is_float(type) || bit_width(type) == 4);
  const bool plain_bytes = as_bits && bit_width(type) > 4 && array.type == NpyType{'V', wanted.bytes};
  if (array.type != wanted && !plain_bytes) {
    throw Error(where, fmt::format("{} is {}, but {} holds {}", name, dtype_name(type), path, array.type.name()),
                as_bits ? fmt::format("NumPy lacks {}, so save its bits as {}", dtype_name(type), wanted.name())
                        : fmt::format("save it after .astype(numpy.{})", wanted.name()));
  }
}

void poison(const Array& array) {
  std::size_t bytes = NpyType::of(array.dtype()).bytes;
  for (const std::int64_t extent : stored_shape(array)) bytes *= extent;
  const auto pattern = static_cast<std::byte>(is_float(array.dtype()) ? 0xff : array.dtype() == boolean ? 1 : 0xa5);
  array.device().write(array, std::vector<std::byte>(bytes, pattern));
}

std::string npy_of(const Array& array) {
  const std::vector<std::byte> bytes = array.device().read(array);
  const std::string_view data(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return format_npy({NpyType::of(array.dtype()), stored_shape(array), std::string(data)});
}

}  // namespace kiln::kilnc
