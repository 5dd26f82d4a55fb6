// Makes operands for testing kernels and operators, and compares results. docs/testkit.md is the guide.
#pragma once

#include <kiln/device.h>
#include <kiln/ops/catalogue.h>

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace kiln::testkit {

/// How a tensor's elements are chosen.
class Initializer {
 public:
  static Initializer uninitialized() { return {Kind::none, 0, 0}; }
  /// Integers from `low` to `high`, all equally likely.
  static Initializer integers(int low, int high);
  /// For an operand of type `in` whose products are stored as `out`, so that they stay exact: -2 to 2, or -1 to 1 if
  /// either type has 8 bits or fewer; from 0 if either is unsigned; and every code of a 4-bit `in`.
  static Initializer exact(DType in, DType out = f32);
  /// 1 or 2, which every type of scale holds, and which round nothing.
  static Initializer scales() { return integers(1, 2); }

  bool is_uninitialized() const { return kind_ == Kind::none; }
  /// They depend on nothing but the arguments. Throws `Error` if `type` cannot hold the range, or if uninitialised.
  std::vector<double> values(DType type, std::int64_t count, std::uint64_t seed) const;

  auto operator<=>(const Initializer&) const = default;

 private:
  enum class Kind : std::uint8_t { none, integers, codes };
  Initializer(Kind kind, int low, int high) : kind_(kind), low_(low), high_(high) {}

  Kind kind_;
  int low_, high_;
};

/// Hands out views of one buffer for each type and initialiser. Equal seeds and equal calls give equal elements and
/// layouts on every device. For one thread at a time.
class Pool {
 public:
  explicit Pool(const Device& device, std::uint64_t seed = 0) : device_(device), random_(seed) {}

  const Device& device() const { return device_; }

  /// A view that overlaps no other since the last `reset`. Strides may be anything, negative and zero too. Its address
  /// is a random odd multiple of `alignment` bytes, a power of two up to 128, or of the element's size if that is more.
  TensorView take(DType type, const Sizes& extents, const Sizes& strides, int alignment,
                  const Initializer& initializer);
  /// A view of the shape `spec.sample` with randomly padded strides, aligned as `spec` demands and no better.
  TensorView take(const ops::OperandSpec& spec, const Initializer& initializer);
  /// The same, holding `values` in row-major order.
  TensorView holding(const ops::OperandSpec& spec, std::span<const double> values);

  /// Ends the life of all views, so that the buffers can be reused. They are not filled again, so write only to views
  /// that are uninitialised or from `holding`.
  void reset();

  /// The next of the pool's random numbers.
  std::uint64_t random() { return random_(); }

 private:
  struct Buffer {
    Array array;
    std::int64_t used = 0;
  };

  Device device_;
  std::mt19937_64 random_;
  std::map<std::pair<DType, Initializer>, Buffer> buffers_;
  std::vector<Array> outgrown_;
};

/// A 2:4 matrix (1:2 for `f32`) with every legal choice of positions.
struct SparseOperand {
  TensorView values, meta;
  /// The dense (M, K) matrix, in row-major order.
  std::vector<double> dense;
};
SparseOperand sparse(Pool& pool, const ops::OperandSpec& values, const ops::OperandSpec& meta, DType out = f32);

/// A side of a scaled product: A is (M, K) and B is (K, N), either with a batch axis in front.
enum class Side : std::uint8_t { a, b };

struct ScaledOperand {
  /// The padding of swizzled scales holds NaN.
  TensorView elements, scales;
  /// Each element times its scale, in row-major order.
  std::vector<double> dense;
};
/// `elements.scaling` gives the scales' mode, type and order.
ScaledOperand scaled(Pool& pool, const ops::OperandSpec& elements, Side side, DType out = f32);

/// The description's sample call. Outputs start as small integers, and a list's members have equal shapes.
ops::Arguments arguments(Pool& pool, const ops::Description& description);

/// An element is right within `absolute + relative * |wanted|`.
struct Tolerance {
  double absolute = 0, relative = 0;
};

/// Nothing if every element of `got` is right; else how many are wrong, and the first. `wanted` is in row-major order,
/// and is rounded first if `got` holds floats. NaN matches only NaN, and an infinity only itself.
std::string mismatch(const Device& device, const TensorView& got, std::span<const double> wanted,
                     const Tolerance& tolerance = {});

}  // namespace kiln::testkit
