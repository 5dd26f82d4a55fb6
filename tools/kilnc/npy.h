// NumPy's .npy files.
#pragma once

#include <kiln/dtype.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::kilnc {

/// An element type as NumPy sees it.
struct NpyType {
  char kind = 'f';  // 'f', 'i', 'u', 'b' for booleans, or 'V' for plain bytes
  int bytes = 4;

  /// How `type` is stored: as itself where NumPy has it, else as unsigned bits, two 4-bit elements to a byte.
  static NpyType of(DType type);
  /// Such as "float32".
  std::string name() const;
  bool operator==(const NpyType&) const = default;
};

struct NpyArray {
  NpyType type;
  std::vector<std::int64_t> shape;
  std::string data;  // row-major, in the host's byte order
};

/// Reads format versions 1 to 3, in C or Fortran order and either byte order. Throws an `Error` that begins with
/// `origin` for anything else, and never allocates more than `file` itself takes.
NpyArray parse_npy(std::string_view file, std::string_view origin);

/// The bytes that `numpy.save` writes.
std::string format_npy(const NpyArray& array);

}  // namespace kiln::kilnc
