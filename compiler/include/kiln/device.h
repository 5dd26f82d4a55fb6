// Where kernels run, and memory there.
#pragma once

#include <kiln/compile.h>
#include <kiln/function.h>
#include <kiln/view.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

namespace jit {
class Backend;
}
class Array;

struct DeviceOptions {
  /// When the emulator lets an asynchronous operation finish.
  enum class Completion : std::uint8_t { random, early, late };

  /// The target to compile for. By default it is the GPU's own, and sm_90a on the emulator. A GPU runs an older
  /// target's code through its PTX.
  std::string arch;
  /// Which GPU. By default it is that of the caller's current context at each call, or the first if there is none.
  int gpu_index = -1;
  /// For the emulator and the reference. 0 means their default.
  int sm_count = 0;
  Completion completion = Completion::random;
  std::uint64_t seed = 0;
};

/// A GPU, the emulator or the reference interpreter. It is a cheap handle that threads may share. Devices made with
/// equal options are equal.
class Device {
 public:
  enum class Kind : std::uint8_t { gpu, emulator, reference };

  /// The GPU if there is one, else the emulator. `description()` says which.
  static Device best(const DeviceOptions& options = {});
  /// Throws an `Error` that says what is missing if there is no GPU.
  static Device gpu(const DeviceOptions& options = {});
  /// Runs the printed CUDA source on the CPU, checking each access.
  static Device emulator(const DeviceOptions& options = {});
  /// Interprets the program as it was written.
  static Device reference(const DeviceOptions& options = {});
  /// "best", "gpu", "emulator" or "reference".
  static Device named(std::string_view name, const DeviceOptions& options = {});
  /// The device on whose memory `view` lies: its GPU, or the emulator.
  static Device of(const TensorView& view);
  static bool has_gpu();

  Kind kind() const;
  Memory memory() const;
  const std::string& arch() const;
  int sm_count() const;
  /// Such as "NVIDIA H100 80GB HBM3" or "emulator".
  const std::string& name() const;
  /// A line for people, such as "NVIDIA H100 80GB HBM3 (sm_90a, 132 SMs)".
  std::string description() const;
  /// A number that equal devices share and others do not, for use as a key.
  std::uint64_t id() const;
  bool operator==(const Device&) const = default;

  /// A function for arguments of any strides and alignment. Each variant is compiled by the first call that needs it,
  /// so that call is also where a program that does not fit the target is refused.
  Function compile(const Kernel& kernel, const CompileOptions& options = {}) const;
  /// The one variant that `options.operands` describe. It refuses other arguments and never compiles for them.
  Function compile_fixed(const Kernel& kernel, const CompileOptions& options = {}) const;

  /// A row-major array of zeros, aligned to 256 bytes.
  Array array(DType type, const Sizes& extents) const;
  /// A row-major array holding the bytes of `elements`, such as a `std::vector<float>` for `f32`. The sizes must match.
  template <std::ranges::contiguous_range Range>
  Array array(DType type, const Sizes& extents, const Range& elements) const;
  /// A row-major array holding `values`, each converted to `type`.
  Array array_of(DType type, const Sizes& extents, std::span<const double> values) const;
  /// An uninitialised array that is allocated and released in the order of `stream`, so it may be dropped as soon as
  /// the launches that use it are queued there. It never waits, and CUDA graphs capture it.
  Array temporary(DType type, const Sizes& extents, Stream stream = nullptr) const;

  /// These four move the elements of any view, in row-major order, after the work queued on `stream`, and wait for
  /// that. As bytes, each row of 4-bit elements starts at a whole byte.
  std::vector<std::byte> read(const TensorView& view, Stream stream = nullptr) const;
  void write(const TensorView& view, std::span<const std::byte> bytes, Stream stream = nullptr) const;
  std::vector<double> read_values(const TensorView& view, Stream stream = nullptr) const;
  void write_values(const TensorView& view, std::span<const double> values, Stream stream = nullptr) const;

  /// Waits for all work in the current context, or on one stream. Throws `Error` if a kernel failed.
  void synchronize() const;
  void synchronize(Stream stream) const;

  /// For Kiln's own tools.
  const jit::Backend& backend() const { return *backend_; }

 private:
  explicit Device(const jit::Backend* backend) : backend_(backend) {}

  const jit::Backend* backend_;
};

/// A view that owns its memory. Copies share it; views taken from it do not keep it alive.
class Array : public TensorView {
 public:
  const Device& device() const { return device_; }

  /// The elements, converted.
  std::vector<double> values() const { return device_.read_values(*this); }
  /// The bytes, as `Element`s.
  template <class Element>
  std::vector<Element> to_vector() const {
    const std::vector<std::byte> bytes = device_.read(*this);
    std::vector<Element> elements((bytes.size() + sizeof(Element) - 1) / sizeof(Element));
    if (!bytes.empty()) std::memcpy(elements.data(), bytes.data(), bytes.size());
    return elements;
  }

 private:
  friend class Device;
  Array(const TensorView& view, Device device, std::shared_ptr<void> memory)
      : TensorView(view), device_(device), memory_(std::move(memory)) {}

  Device device_;
  std::shared_ptr<void> memory_;
};

template <std::ranges::contiguous_range Range>
Array Device::array(DType type, const Sizes& extents, const Range& elements) const {
  Array made = array(type, extents);
  write(made, std::as_bytes(std::span(elements)));
  return made;
}

}  // namespace kiln
