// Tiles, and the operations on whole tiles. Each reads all of its inputs before it writes.
#pragma once

#include <kiln/tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// A small array of fixed shape, in shared memory or spread over the block's registers, or a slice of one. It lives to
/// the end of the enclosing loop trip or branch. A copy of the handle names the same memory.
class Tile : public detail::Memory<Tile> {
 public:
  Tile() noexcept = default;
  Tile(const Tile&) noexcept = default;
  ~Tile() = default;
  /// Names another tile. It is an error if this one was declared outside the current loop or branch.
  Tile& operator=(const detail::Located<Tile>& other) &;
  Tile& operator=(const Tile&) && = delete;
  template <std::same_as<const Tile> T>
  Tile& operator=(T& other) & {
    return *this = {other, Here()};
  }

  std::vector<int> shape(Here where = Here::current()) const;
  int extent(int axis, Here where = Here::current()) const;

  /// A view of the same elements, in row-major order, with another shape.
  Tile reshape(const std::vector<int>& shape, Here where = Here::current()) const;
  /// A view of the same bits as elements of `type`, low bits first. The last axis grows or shrinks to match.
  Tile bitcast(DType type, Here where = Here::current()) const;

 private:
  friend class detail::Memory<Tile>;
  friend struct detail::Access;
  explicit Tile(const detail::Handle& handle) noexcept : Memory(handle) {}
};

/// One digit of a register, lane or warp number: `extent` steps of `stride` along `axis`, or copies where it is -1.
struct LayoutDigit {
  int extent = 1, axis = -1, stride = 0;
};

/// Which register of which thread holds each element. Digits are least significant first.
struct FragmentLayout {
  std::vector<LayoutDigit> reg = {}, lane = {}, warp = {};
};

/// Panels of `line_bytes` along `unit_axis`. A swizzled one has lines of 32, 64 or 128 bytes.
struct SharedLayout {
  int unit_axis = 0, line_bytes = 0;
  bool swizzled = false;
};

/// A name shows in the printed source and in messages. Without a layout, Kiln infers one.
template <class Layout>
struct TileOptions {
  std::string name = {};
  std::optional<Layout> layout = {};
};

Tile alloc_shared(DType type, const std::vector<int>& shape, const TileOptions<SharedLayout>& options = {},
                  Here where = Here::current());
Tile fragment(DType type, const std::vector<int>& shape, const TileOptions<FragmentLayout>& options = {},
              Here where = Here::current());

// Copies convert the element type.
void copy(const Window& from, const Tile& to, Here where = Here::current());
void copy(const Tile& from, const Window& to, Here where = Here::current());
void copy(const Tile& from, const Tile& to, Here where = Here::current());

/// Sets every element to zero bits.
void clear(const Tile& tile, Here where = Here::current());
void fill(const Tile& tile, const Operand& value);

struct GemmOptions {
  bool transpose_a = false, transpose_b = false, transpose_meta = false;
  /// Lets `f32` operands be rounded to tf32.
  bool tf32 = false;
  /// Lets fp8 sums stay in the tensor cores' accumulator, instead of moving into true `f32` every 128 of K.
  bool fast_accum = false;
  /// Asks for that many warps along M and along N. Give both or neither.
  int warps_m = 0, warps_n = 0;
};

/// `c += a b`, where `c` is a fragment.
void gemm(const Tile& a, const Tile& b, const Tile& c, const GemmOptions& options = {}, Here where = Here::current());
/// The same, where `a` holds the kept values of a 2:4 matrix (1:2 for `f32`, which uses tf32) and `meta` their places.
void gemm_sp(const Tile& a, const Tile& meta, const Tile& b, const Tile& c, const GemmOptions& options = {},
             Here where = Here::current());
/// How many dense elements of `type` one metadata word describes.
constexpr int meta_factor(DType type, DType meta_type) { return bit_width(meta_type) / (type == f32 ? 2 : 1); }

// These overwrite `to`, which lacks `axis` (it has shape {1} when no axis is left). Elements take its type first.
void reduce_sum(const Tile& from, const Tile& to, int axis, Here where = Here::current());
void reduce_max(const Tile& from, const Tile& to, int axis, Here where = Here::current());
void reduce_min(const Tile& from, const Tile& to, int axis, Here where = Here::current());

struct ReduceOptions {
  /// Combines the result with what `to` holds, instead of overwriting it.
  bool accumulate = false;
  /// Takes the magnitude of each element, before it is converted.
  bool abs = false;
};
void reduce_sum(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where = Here::current());
void reduce_max(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where = Here::current());
void reduce_min(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where = Here::current());
/// A reduction by `combine`, which does arithmetic on two values of the type of `to`. It must be associative and
/// commutative, and give `x` for `x` and `identity`.
void reduce(const Tile& from, const Tile& to, int axis, const Operand& identity,
            const std::function<Value(Value, Value)>& combine, const ReduceOptions& options = {},
            Here where = Here::current());

/// `reduce_max`, and in `places`, a tile of integers, the first place of each maximum.
void reduce_argmax(const Tile& from, const Tile& to, const Tile& places, int axis, Here where = Here::current());
/// Inclusive sums along `axis`.
void cumsum(const Tile& from, const Tile& to, int axis, Here where = Here::current());

struct SortOptions {
  bool descending = false;
};
struct TopOptions {
  /// Takes the least elements, rising, in place of the greatest, falling.
  bool least = false;
};

// These convert elements to the type of `to` first. Equal elements keep their order, -0 is less than +0, and NaNs come
// last in either direction. `places`, a tile of integers with the shape of `to`, gets where along `axis` each one was.
void sort(const Tile& from, const Tile& to, int axis, const SortOptions& options = {}, Here where = Here::current());
void sort(const Tile& from, const Tile& to, const Tile& places, int axis, const SortOptions& options = {},
          Here where = Here::current());
/// The greatest elements along `axis`, falling. The extent of `to` there says how many.
void top_k(const Tile& from, const Tile& to, int axis, const TopOptions& options = {}, Here where = Here::current());
void top_k(const Tile& from, const Tile& to, const Tile& places, int axis, const TopOptions& options = {},
           Here where = Here::current());

// Atomics work on tensors and shared tiles with elements of 16 bits or more, and give the old value. Outside `parallel`
// one releases the block's earlier writes and acquires other blocks'.
Value atomic_add(const Element& element, const Operand& value);
Value atomic_max(const Element& element, const Operand& value);
Value atomic_min(const Element& element, const Operand& value);
/// Stores `desired` if the element has the bits of `expected`.
Value atomic_cas(const Element& element, const Operand& expected, const Operand& desired);

// One atomic for each element of the tile.
void atomic_add(const Window& to, const Tile& tile, Here where = Here::current());
void atomic_max(const Window& to, const Tile& tile, Here where = Here::current());
void atomic_min(const Window& to, const Tile& tile, Here where = Here::current());

}  // namespace kiln
