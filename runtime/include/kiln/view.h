// Views of tensors in the caller's memory, and the arguments of a launch.
#pragma once

#include <kiln/dtype.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

struct CUstream_st;

namespace kiln {

/// A `cudaStream_t` or `CUstream`. Null is the default stream.
using Stream = CUstream_st*;

/// The extents or strides of a tensor, held in place.
class Sizes {
 public:
  static constexpr int max_rank = 8;

  Sizes() = default;
  Sizes(std::initializer_list<std::int64_t> values) : Sizes(std::span(values.begin(), values.size())) {}
  Sizes(const std::vector<std::int64_t>& values) : Sizes(std::span(values)) {}
  /// Throws `Error` past `max_rank`, as does `push_back`.
  explicit Sizes(std::span<const std::int64_t> values);

  int size() const { return size_; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  void push_back(std::int64_t value);

  /// Such as "(3, 4)".
  std::string str() const;
  bool operator==(const Sizes&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// Where a tensor lives. The emulator and the reference use the host's memory.
enum class Memory : std::uint8_t { gpu, host };

/// A strided tensor that somebody else owns. Extents and strides count elements, 4-bit ones too; a 4-bit tensor is
/// packed along its axis of stride 1, and its other strides are even. A view never allocates. A negative `axis` counts
/// from the last. An axis or range that the view lacks throws `Error`.
class TensorView {
 public:
  /// No tensor: rank 0 and a null address.
  TensorView() = default;
  /// Row-major. Rows of 4-bit elements start at whole bytes. A view of `const` memory can only be an input.
  TensorView(void* data, DType type, const Sizes& extents, Memory memory = Memory::gpu);
  TensorView(const void* data, DType type, const Sizes& extents, Memory memory = Memory::gpu);
  TensorView(void* data, DType type, const Sizes& extents, const Sizes& strides, Memory memory = Memory::gpu);
  TensorView(const void* data, DType type, const Sizes& extents, const Sizes& strides, Memory memory = Memory::gpu);

  /// Views a `DLTensor` of any version of DLPack. A type with two 4-bit lanes becomes twice as many 4-bit elements.
  template <class DLTensor>
  static TensorView from_dlpack(const DLTensor& tensor) {
    return from_dlpack_fields(static_cast<char*>(tensor.data) + tensor.byte_offset, tensor.device.device_type,
                              tensor.device.device_id, {tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes},
                              tensor.ndim, tensor.shape, tensor.strides);
  }

  void* data() const { return data_; }
  DType dtype() const { return type_; }
  int rank() const { return extents_.size(); }
  const Sizes& extents() const { return extents_; }
  const Sizes& strides() const { return strides_; }
  std::int64_t extent(int axis) const { return extents_[checked(axis)]; }
  std::int64_t stride(int axis) const { return strides_[checked(axis)]; }
  Memory memory() const { return memory_; }
  /// Which GPU holds it, or -1 if nobody said. A launch on another GPU is refused.
  int gpu_index() const { return gpu_index_; }
  bool read_only() const { return read_only_; }
  /// The number of elements.
  std::int64_t size() const;
  bool is_row_major() const;
  /// The half-bytes of the address space from its first element to the end of its last, unless they pass any memory.
  std::optional<std::array<std::int64_t, 2>> span() const;
  /// Whether an element may lie where one of `other` does, or another of its own. A launch refuses to write those.
  bool overlaps(const TensorView& other) const;
  bool overlaps_itself() const;
  /// Such as "f16 (3, 4)".
  std::string str() const;

  TensorView transposed(int first = -2, int second = -1) const;
  /// `length` elements along `axis`, every `step`-th from `start`.
  TensorView sliced(int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) const;
  /// Drops `axis`, keeping its element `index`.
  TensorView indexed(int axis, std::int64_t index) const;
  /// Gains an axis of stride 0, which is `axis` of the result.
  TensorView broadcast(int axis, std::int64_t extent = 1) const;
  /// The same bytes as another type. Between types of unequal width, the axis of stride 1 changes its extent.
  TensorView reinterpreted(DType type) const;
  /// Any other layout of the same memory, starting `offset` elements further on. Nothing checks its bounds.
  TensorView restrided(const Sizes& extents, const Sizes& strides, std::int64_t offset = 0) const;
  TensorView on_gpu(int index) const;

 private:
  static TensorView from_dlpack_fields(void* data, int device_type, int device_id, std::array<int, 3> type, int rank,
                                       const std::int64_t* shape, const std::int64_t* strides);
  int checked(int axis) const { return axis >= 0 && axis < rank() ? axis : from_last(axis, rank()); }
  int from_last(int axis, int count) const;

  void* data_ = nullptr;
  Sizes extents_, strides_;
  DType type_ = f32;
  Memory memory_ = Memory::gpu;
  bool read_only_ = false;
  int gpu_index_ = -1;
};

/// One argument of a launch: a view, or a number for a `scalar`. A `table` takes a row-major view of host memory.
/// An integer must fit its parameter's type; a float is rounded to it, and is refused if that would make it zero or
/// pass the type's range, or for an integer parameter.
class Arg {
 public:
  enum class Kind : std::uint8_t { tensor, signed_integer, unsigned_integer, real };

  Arg(const TensorView& view) : view_(view) {}
  template <std::integral Integer>
  Arg(Integer value)
      : kind_(std::is_signed_v<Integer> ? Kind::signed_integer : Kind::unsigned_integer),
        integer_(static_cast<std::uint64_t>(value)) {}
  template <std::floating_point Real>
  Arg(Real value) : kind_(Kind::real), real_(static_cast<double>(value)) {}

  Kind kind() const { return kind_; }
  const TensorView& view() const { return view_; }
  /// In two's complement.
  std::uint64_t integer() const { return integer_; }
  double real() const { return real_; }

 private:
  TensorView view_;
  Kind kind_ = Kind::tensor;
  std::uint64_t integer_ = 0;
  double real_ = 0;
};

/// The arguments of one call, in the order declared and without workspaces. It borrows them, so use it as a parameter
/// only.
class Args : public std::span<const Arg> {
 public:
  Args(std::initializer_list<Arg> list) : std::span<const Arg>(list.begin(), list.size()) {}
  Args(const std::vector<Arg>& list) : std::span<const Arg>(list) {}
  Args(std::span<const Arg> list) : std::span<const Arg>(list) {}
};

struct LaunchOptions {
  Stream stream = nullptr;
  /// Scratch memory of at least `Function::workspace_bytes`, aligned to 256 bytes, which no other launch uses at the
  /// same time. If null, a kernel that needs some takes it from a stream-ordered allocator.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// What compiled code may assume of one tensor argument.
struct OperandFacts {
  /// Stand-ins for `unit_axis`.
  static constexpr int last_axis = -1, no_axis = -2;

  std::string name;
  /// The axis whose stride is 1.
  int unit_axis = last_axis;
  /// A power of two up to 16 that divides the address and, in bytes, every other stride.
  int alignment = 16;
  /// Whether the extent along `unit_axis` is a multiple of 16 bytes.
  bool whole_rows = true;
  /// Whether an extent may pass 2^30.
  bool long_axis = false;

  /// The facts under which `Function` would run `view`.
  static OperandFacts of(std::string name, const TensorView& view);
  /// Why `view` falls outside these facts, or nothing if it does not.
  std::string why_not(const TensorView& view) const;

  bool operator==(const OperandFacts&) const = default;
};

}  // namespace kiln
