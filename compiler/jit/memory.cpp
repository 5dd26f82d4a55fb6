// Arrays, and moving the elements of views between a device and the host.
#include <fmt/format.h>
#include <kiln/device.h>

#include <algorithm>
#include <cstring>

#include "compiler/jit/backend.h"
#include "runtime/launch/rules.h"
#include "runtime/support/host_memory.h"

namespace kiln {
namespace cuda = runtime::cuda;
namespace {

// The bytes of a row-major tensor.
std::size_t dense_bytes(DType type, const Sizes& extents) {
  const TensorView dense(static_cast<void*>(nullptr), type, extents);
  if (dense.size() == 0) return 0;
  const std::int64_t count = dense.rank() == 0 ? 1 : dense.extent(0) * dense.stride(0);
  return (count * bit_width(type) + 7) / 8;
}

// Elements are found by their distance in half-bytes from a base.
std::uint64_t load(const std::byte* base, std::int64_t at, int bits) {
  std::uint64_t code = 0;
  std::memcpy(&code, base + at / 2, std::max(bits / 8, 1));
  return bits == 4 ? code >> (at % 2 * 4) & 15 : code;
}

void store(std::byte* base, std::int64_t at, int bits, std::uint64_t code) {
  if (bits == 4) code = at % 2 == 0 ? load(base, at + 1, 4) << 4 | code : code << 4 | load(base, at - 1, 4);
  std::memcpy(base + at / 2, &code, std::max(bits / 8, 1));
}

// Calls `visit` with the place of each element in a view that starts at `start`, and in a row-major copy of it.
template <class Visitor>
void for_each_element(const TensorView& view, std::int64_t start, Visitor visit) {
  const Sizes dense = TensorView(view.data(), view.dtype(), view.extents()).strides();
  const int width = bit_width(view.dtype()) / 4;
  const auto walk = [&](auto& self, int axis, std::int64_t at, std::int64_t dense_at) -> void {
    if (axis == view.rank()) return visit(at, dense_at);
    for (std::int64_t i = 0; i < view.extent(axis); ++i) {
      self(self, axis + 1, at + i * view.stride(axis) * width, dense_at + i * dense[axis] * width);
    }
  };
  if (view.size() > 0) walk(walk, 0, start, 0);
}

// Moves runs of bytes between one view's memory and the host.
class Transfer {
 public:
  Transfer(const Device& device, const TensorView& view, Stream stream) : visit_(device.backend()), stream_(stream) {
    if (view.memory() != device.memory()) {
      throw Error({}, fmt::format("a view of {} in {} memory does not belong to the device '{}'", view.str(),
                                  view.memory() == Memory::gpu ? "GPU" : "host", device.name()));
    }
    if (view.size() == 0) return;
    const auto span = view.span();
    if (view.data() == nullptr || !span) {
      throw Error({}, fmt::format("a view of {} at {} with strides {} is not in memory", view.str(), view.data(),
                                  view.strides().str()));
    }
    const auto [first, end] = *span;
    address_ = first / 2;
    bytes_ = (end + 1) / 2 - first / 2;
    start_ = 2 * (reinterpret_cast<std::intptr_t>(view.data()) - first / 2);
  }

  /// Where the view's first element lies in what `fetch` gives, in half-bytes.
  std::int64_t start() const { return start_; }

  /// All bytes from the view's lowest to its highest.
  std::vector<std::byte> fetch() const {
    std::vector<std::byte> bytes(bytes_);
    if (bytes_ == 0) return bytes;
    if (visit_.context() == nullptr) {
      std::memcpy(bytes.data(), runtime::as_pointer(address_), bytes_);
    } else {
      finish(cuda::driver().copy_to_host(bytes.data(), address_, bytes_, stream_));
    }
    return bytes;
  }

  void put_back(const std::byte* bytes) const {
    if (bytes_ == 0) return;
    if (visit_.context() == nullptr) {
      std::memmove(runtime::as_pointer(address_), bytes, bytes_);
    } else {
      finish(cuda::driver().copy_to_gpu(address_, bytes, bytes_, stream_));
    }
  }

 private:
  void finish(cuda::Result copied) const {
    cuda::check(copied, "copy a tensor");
    cuda::check(cuda::driver().synchronize_stream(stream_), "finish the queued work");
  }

  jit::Visit visit_;
  Stream stream_;
  std::uint64_t address_ = 0;
  std::size_t bytes_ = 0;
  std::int64_t start_ = 0;
};

// Whether a view's bytes are exactly those of its row-major copy.
bool is_one_run(const TensorView& view) {
  return view.is_row_major() && (bit_width(view.dtype()) > 4 || (view.rank() > 0 && view.extent(-1) % 2 == 0));
}

TensorView placed(void* data, DType type, const Sizes& extents, const runtime::Site& site) {
  const TensorView view(data, type, extents, site.memory);
  return site.memory == Memory::gpu ? view.on_gpu(site.gpu_index) : view;
}

}  // namespace

Array Device::array(DType type, const Sizes& extents) const {
  const std::size_t bytes = std::max<std::size_t>(dense_bytes(type, extents), 1);
  const jit::Visit visit(*backend_);
  std::shared_ptr<void> memory;
  if (const cuda::Context* context = visit.context()) {
    const cuda::Driver& api = cuda::driver();
    cuda::Address address = 0;
    cuda::check(api.allocate(&address, bytes), fmt::format("allocate {} bytes", bytes));
    memory = {runtime::as_pointer(address),
              [context, &api, address](void*) { cuda::release_in(*context, api, [&] { api.free(address); }); }};
    cuda::check(api.set_bytes(address, 0, bytes, nullptr), "zero an array");
    cuda::check(api.synchronize_stream(nullptr), "zero an array");
  } else {
    memory = runtime::allocate_on_host(bytes);
  }
  return {placed(memory.get(), type, extents, visit.site()), *this, memory};
}

Array Device::array_of(DType type, const Sizes& extents, std::span<const double> values) const {
  Array made = array(type, extents);
  write_values(made, values);
  return made;
}

Array Device::temporary(DType type, const Sizes& extents, Stream stream) const {
  const jit::Visit visit(*backend_);
  cuda::Context* context = visit.context();
  if (context == nullptr) return array(type, extents);
  const auto release = [context, &api = cuda::driver()](cuda::Scratch* scratch) {
    std::unique_ptr<cuda::Scratch> owned(scratch);
    cuda::release_in(*context, api, [&] { owned.reset(); });
    if (owned) owned->abandon();
  };
  const std::size_t bytes = std::max<std::size_t>(dense_bytes(type, extents), 1);
  const std::shared_ptr<cuda::Scratch> scratch(new cuda::Scratch(context->scratch(), bytes, stream), release);
  return {placed(runtime::as_pointer(scratch->address()), type, extents, visit.site()), *this, scratch};
}

std::vector<std::byte> Device::read(const TensorView& view, Stream stream) const {
  const Transfer transfer(*this, view, stream);
  std::vector<std::byte> stored = transfer.fetch();
  if (is_one_run(view)) return stored;
  const int bits = bit_width(view.dtype());
  std::vector<std::byte> dense(dense_bytes(view.dtype(), view.extents()));
  for_each_element(view, transfer.start(), [&](std::int64_t at, std::int64_t dense_at) {
    store(dense.data(), dense_at, bits, load(stored.data(), at, bits));
  });
  return dense;
}

void Device::write(const TensorView& view, std::span<const std::byte> bytes, Stream stream) const {
  if (view.read_only()) throw Error({}, fmt::format("a read-only view of {} cannot be written", view.str()));
  if (const std::size_t wanted = dense_bytes(view.dtype(), view.extents()); bytes.size() != wanted) {
    throw Error({}, fmt::format("a tensor of {} holds {} bytes, but was given {}", view.str(), wanted, bytes.size()),
                "give elements of its own type, or use array_of or write_values, which convert");
  }
  const Transfer transfer(*this, view, stream);
  if (is_one_run(view)) return transfer.put_back(bytes.data());
  const int bits = bit_width(view.dtype());
  std::vector<std::byte> stored = transfer.fetch();
  for_each_element(view, transfer.start(), [&](std::int64_t at, std::int64_t dense_at) {
    store(stored.data(), at, bits, load(bytes.data(), dense_at, bits));
  });
  transfer.put_back(stored.data());
}

std::vector<double> Device::read_values(const TensorView& view, Stream stream) const {
  const Transfer transfer(*this, view, stream);
  const std::vector<std::byte> stored = transfer.fetch();
  std::vector<double> values;
  values.reserve(view.size());
  for_each_element(view, transfer.start(), [&](std::int64_t at, std::int64_t) {
    values.push_back(decode_value(view.dtype(), load(stored.data(), at, bit_width(view.dtype()))));
  });
  return values;
}

void Device::write_values(const TensorView& view, std::span<const double> values, Stream stream) const {
  if (static_cast<std::int64_t>(values.size()) != view.size()) {
    throw Error(
        {}, fmt::format("a tensor of {} holds {} elements, but was given {}", view.str(), view.size(), values.size()));
  }
  std::vector<std::byte> dense(dense_bytes(view.dtype(), view.extents()));
  const double* next = values.data();
  for_each_element(view, 0, [&](std::int64_t, std::int64_t dense_at) {
    store(dense.data(), dense_at, bit_width(view.dtype()), encode_value(view.dtype(), *next++));
  });
  write(view, dense, stream);
}

}  // namespace kiln
