// Runs a body in one block, from one tensor to another, on each device and target.
#pragma once

#include "tests/support/each_device.h"
#include "tests/unit/language/support.h"

namespace kiln::test {

using Shape = std::vector<int>;

inline int size_of(const Shape& shape) {
  int size = 1;
  for (const int extent : shape) size *= extent;
  return size;
}

/// Calls `visit` for each line along `axis`, with the row-major indices of its elements.
inline void for_each_line(const Shape& shape, int axis, const std::function<void(const std::vector<int>&)>& visit) {
  const int stride = size_of({shape.begin() + axis + 1, shape.end()}), length = shape[axis];
  for (int line = 0; line < size_of(shape) / length; ++line) {
    std::vector<int> indices(length);
    for (int at = 0; at < length; ++at) indices[at] = (line / stride * length + at) * stride + line % stride;
    visit(indices);
  }
}

/// The window at the start of a tensor.
inline Window start_of(const Tensor& tensor) { return tensor.at(std::vector<int>(tensor.rank(), 0)); }

/// A new tile with the start of a tensor.
inline Tile loaded(const Tensor& tensor, const Shape& shape, bool shared = false) {
  Tile tile = shared ? alloc_shared(tensor.dtype(), shape) : fragment(tensor.dtype(), shape);
  copy(start_of(tensor), tile);
  return tile;
}

struct Side {
  DType type;
  Shape shape;
};

inline Kernel one_block(int threads, const Side& in, const Side& out, const std::function<void(Tensor, Tensor)>& body) {
  return kernel("one_block", [&] {
    Tensor X = input("X", in.type, in.shape), Y = inout("Y", out.type, out.shape);
    grid({1}, threads);
    body(X, Y);
  });
}

/// How many barriers of the whole block the kernel's text has.
inline int barriers_in(const Kernel& traced, std::string_view arch) {
  const std::string source = compile(traced, arch).source();
  int count = 0;
  for (const char* call : {"sync_block(", "sync_threads("}) {
    for (std::size_t at = source.find("__global__"); (at = source.find(call, at + 1)) != std::string::npos;) ++count;
  }
  return count;
}

class InOneBlock : public testing_host::OnEachDevice {
 protected:
  /// Y, which starts as zeros, after the body.
  Numbers run(int threads, const Side& in, const Numbers& values, const Side& out,
              const std::function<void(Tensor, Tensor)>& body) {
    const Array y = device().array(out.type, sizes(out.shape));
    device().compile(one_block(threads, in, out, body))(device().array_of(in.type, sizes(in.shape), values), y);
    return y.values();
  }

  static Sizes sizes(const Shape& shape) { return std::vector<std::int64_t>(shape.begin(), shape.end()); }
};

}  // namespace kiln::test
