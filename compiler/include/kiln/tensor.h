// A kernel's arguments and its grid, and views of global memory.
#pragma once

#include <kiln/value.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// The whole of an axis, in `slice`.
struct All {};
inline constexpr All all;

/// A part of an axis, in `slice`.
struct Span {
  Value start, length;
};
inline Span span(const Operand& start, const Operand& length) { return {start.value(), length.value()}; }

/// What `slice` takes for one axis: `all`, a `span`, or an index that drops the axis.
class Slice {
 public:
  Slice(All /*all*/, Here where = Here::current()) : where_(where) {}
  Slice(const Span& part, Here where = Here::current()) : bounds_{part.start, part.length}, where_(where) {}
  Slice(const Slice& other, Here where) : bounds_(other.bounds_), where_(where) {}
  template <detail::Scalar T>
  Slice(T index, Here where = Here::current()) : bounds_{Operand(index, where).value()}, where_(where) {}

  /// Nothing, the index, or the start and the length.
  const std::vector<Value>& bounds() const { return bounds_; }
  Here where() const { return where_; }

 private:
  std::vector<Value> bounds_;
  Here where_;
};

namespace detail {

Element element_of(const Handle& memory, const Operands& indices, Here where);
Handle slice_of(const Handle& memory, const std::vector<Slice>& parts, Here where);
DType dtype_of(const Handle& memory, Here where);
int rank_of(const Handle& memory, Here where);

/// What tensors and tiles share.
template <class Self>
class Memory {
 public:
  /// One element, to read or assign.
  template <Scalar... Ts>
  Element operator()(const Operand& first, Ts... rest) const {
    return element_of(handle_, {first, Operand(rest, first.where())...}, first.where());
  }
  Element operator()(const Operands& indices = {}, Here where = Here::current()) const {
    return element_of(handle_, indices, where);
  }

  /// A view. That of a tensor ends where its parent does; that of a tile has constant lengths and lies inside it.
  template <class... Ts>
  Self slice(const Slice& first, Ts... rest) const {
    return slice(std::vector<Slice>{first, Slice(rest, first.where())...}, first.where());
  }
  Self slice(const std::vector<Slice>& parts, Here where = Here::current()) const {
    return Self(slice_of(handle_, parts, where));
  }

  DType dtype(Here where = Here::current()) const { return dtype_of(handle_, where); }
  int rank(Here where = Here::current()) const { return rank_of(handle_, where); }

 private:
  friend Self;
  friend struct Access;
  Memory() noexcept = default;
  explicit Memory(const Handle& handle) noexcept : handle_(handle) {}

  Handle handle_;
};

/// The name in a declaration. It lives to the end of the C++ expression, which shows the declarations that share one.
class Title {
 public:
  template <class Text>
    requires std::is_convertible_v<const Text&, std::string_view>
  Title(const Text& text, Here where = Here::current()) : text_(std::string_view(text)), where_(where) {}
  Title(const Title&) = delete;
  Title& operator=(const Title&) = delete;
  ~Title();

  const std::string& text() const { return text_; }
  Here where() const { return where_; }

 private:
  std::string text_;
  Here where_;
};

std::vector<Value> grid(const Operands& extents, int threads, Here where);

}  // namespace detail

class Window;

/// A tensor or view in global memory. Out of range it reads as zero and ignores writes.
class Tensor : public detail::Memory<Tensor> {
 public:
  Tensor() noexcept = default;
  Tensor(const Tensor&) noexcept = default;
  ~Tensor() = default;
  /// Names another tensor. It is an error if this one was declared outside the current loop or branch.
  Tensor& operator=(const detail::Located<Tensor>& other) &;
  Tensor& operator=(const Tensor&) && = delete;
  template <std::same_as<const Tensor> T>
  Tensor& operator=(T& other) & {
    return *this = {other, Here()};
  }

  /// The window that starts there. In a `copy` the tile gives its size and covers the trailing axes.
  template <detail::Scalar... Ts>
  Window at(const Operand& first, Ts... rest) const;
  Window at(const Operands& indices, Here where = Here::current()) const;

  Value extent(int axis, Here where = Here::current()) const;

 private:
  friend class detail::Memory<Tensor>;
  friend struct detail::Access;
  explicit Tensor(const detail::Handle& handle) noexcept : Memory(handle) {}
};

/// A place in a tensor, from `Tensor::at`.
class Window {
 public:
  Window() noexcept = default;
  Window(const Window&) noexcept = default;
  ~Window() = default;
  Window& operator=(const detail::Located<Window>& other) &;
  Window& operator=(const Window&) && = delete;
  template <std::same_as<const Window> T>
  Window& operator=(T& other) & {
    return *this = {other, Here()};
  }

 private:
  friend struct detail::Access;
  explicit Window(const detail::Handle& handle) noexcept : handle_(handle) {}

  detail::Handle handle_;
};

template <detail::Scalar... Ts>
Window Tensor::at(const Operand& first, Ts... rest) const {
  return at(Operands{first, Operand(rest, first.where())...}, first.where());
}

/// A run-time size, `i32` or `i64`, bound from the arguments' shapes.
Value dim(const detail::Title& name, DType type = i32);
/// The number of multiprocessors.
Value sm_count(Here where = Here::current());

// Arguments are passed in the order declared. Extents are expressions of dims, integer scalars and `sm_count()`.
Value scalar(const detail::Title& name, DType type);
Tensor input(const detail::Title& name, DType type, const Operands& extents);
Tensor output(const detail::Title& name, DType type, const Operands& extents);
Tensor inout(const detail::Title& name, DType type, const Operands& extents);
/// A small read-only array in host memory, passed by value.
Tensor table(const detail::Title& name, DType type, const std::vector<int>& extents);

struct WorkspaceOptions {
  /// Whether it holds zeros when the kernel starts.
  bool zeroed = false;
};
/// Scratch in global memory, which the caller does not pass.
Tensor workspace(const detail::Title& name, DType type, const Operands& extents, const WorkspaceOptions& options = {});

/// A tensor described by run-time values. Strides count elements. Its memory must be no argument's.
Tensor tensor_at(const Operand& address, DType type, const Operands& extents, const Operands& strides);

/// States how many blocks run, along one to three axes, and returns this block's indices.
template <std::size_t N>
  requires(N <= 3)
std::array<Value, N> grid(const Operand (&extents)[N], int threads,  // NOLINT(modernize-avoid-c-arrays): counts braces
                          Here where = Here::current()) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    const std::vector<Value> indices = detail::grid({extents[I]...}, threads, where);
    return std::array<Value, N>{indices[I]...};
  }(std::make_index_sequence<N>());
}

}  // namespace kiln
