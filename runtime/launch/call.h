// One call's arguments, checked against a signature.
#pragma once

#include <kiln/dtype.h>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace kiln::runtime {

struct BoundArgument {
  void* data = nullptr;                        // of a tensor, table or workspace
  std::vector<std::int64_t> extents, strides;  // in elements
  std::uint64_t bits = 0;                      // of a scalar, as its code; signed integers are extended to 64 bits
};

struct Call {
  std::vector<std::int64_t> dims;        // one for each of the signature's
  std::vector<BoundArgument> arguments;  // likewise
  int sm_count = 0;
  bool wide = false;  // its indices need 64 bits
};

/// A tensor map with its expressions evaluated. The emulator takes this, in place of the driver's 128 opaque bytes.
struct PlainTensorMap {
  void* base = nullptr;
  std::uint32_t rank = 0, element_bytes = 0, swizzle_bytes = 0;
  std::uint32_t box[5] = {};
  std::uint64_t extents[5] = {};
  std::uint64_t strides[4] = {};  // in bytes, for dimensions 1 and up
  bool is_stored = false;
  DType added = u8;

  bool operator==(const PlainTensorMap&) const = default;
};
static_assert(sizeof(PlainTensorMap) <= 128);

}  // namespace kiln::runtime
