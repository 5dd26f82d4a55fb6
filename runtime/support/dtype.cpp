#include <kiln/dtype.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace kiln {
namespace {

constexpr std::array<std::string_view, 19> names = {"f64",  "f32", "f16", "bf16", "e4m3",   "e5m2", "e2m1",
                                                    "e8m0", "i64", "i32", "i16",  "i8",     "i4",   "u64",
                                                    "u32",  "u16", "u8",  "u4",   "boolean"};

// A signed float narrower than f32. Codes are given without their sign.
struct SmallFloat {
  int exponent_bits, mantissa_bits;
  std::uint64_t largest;   // the largest finite code
  std::uint64_t overflow;  // what a larger value becomes
  std::uint64_t nan;       // what NaN becomes

  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + mantissa_bits); }
};

SmallFloat format_of(DType type) {
  switch (type) {
    case f16: return {5, 10, 0x7BFF, 0x7C00, 0x7FFF};
    case bf16: return {8, 7, 0x7F7F, 0x7F80, 0x7FFF};
    case e4m3: return {4, 3, 0x7E, 0x7E, 0x7F};
    case e5m2: return {5, 2, 0x7B, 0x7B, 0x7F};
    default: return {2, 1, 7, 7, 7};
  }
}

std::uint64_t encode_small(const SmallFloat& format, double value) {
  if (std::isnan(value)) return format.nan;
  const std::uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isinf(value)) return sign | format.overflow;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), format.least_exponent());
  const auto steps =
      static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
  const std::uint64_t code =
      (static_cast<std::uint64_t>(exponent - format.least_exponent()) << format.mantissa_bits) + steps;
  return sign | (code > format.largest ? format.overflow : code);
}

double decode_small(DType type, std::uint64_t bits) {
  const SmallFloat format = format_of(type);
  const std::uint64_t code = bits & (format.sign() - 1), unit = std::uint64_t{1} << format.mantissa_bits;
  const int field = static_cast<int>(code / unit);
  double size = std::ldexp(static_cast<double>(code % unit + (field > 0 ? unit : 0)),
                           std::max(field, 1) - 1 + format.least_exponent() - format.mantissa_bits);
  if (code > format.largest) {
    size = code % unit == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & format.sign()) != 0 ? -size : size;
}

// The power of two nearest to the magnitude; halfway goes up. The type has no zero, so that gives the least code.
std::uint64_t encode_e8m0(double value) {
  if (std::isnan(value)) return 255;
  const double size = std::clamp(std::abs(value), 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(size);
  return exponent + 127 + (std::ldexp(size, -exponent) >= 1.5 ? 1 : 0);
}

std::uint64_t low_bits(int count) { return ~std::uint64_t{0} >> (64 - count); }

std::uint64_t encode_integer(DType type, double value) {
  if (std::isnan(value)) return 0;
  const int width = bit_width(type), size_bits = is_signed_integer(type) ? width - 1 : width;
  const double limit = std::ldexp(1.0, size_bits);
  if (value >= limit) return low_bits(size_bits);
  if (value >= 0) return static_cast<std::uint64_t>(value);
  if (!is_signed_integer(type)) return 0;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, -limit))) & low_bits(width);
}

}  // namespace

std::string_view dtype_name(DType type) { return names.at(static_cast<std::size_t>(type)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<DType>(found - names.begin());
}

std::uint64_t encode_value(DType type, double value) {
  switch (type) {
    case f64: return std::bit_cast<std::uint64_t>(value);
    case f32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case e8m0: return encode_e8m0(value);
    case boolean: return value != 0 ? 1 : 0;
    default: return is_float(type) ? encode_small(format_of(type), value) : encode_integer(type, value);
  }
}

double decode_value(DType type, std::uint64_t bits) {
  const int width = bit_width(type);
  bits &= low_bits(width);
  switch (type) {
    case f64: return std::bit_cast<double>(bits);
    case f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case e8m0:
      return bits == 255 ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, static_cast<int>(bits) - 127);
    case boolean: return bits != 0 ? 1 : 0;
    default: break;
  }
  if (is_float(type)) return decode_small(type, bits);
  if (is_unsigned_integer(type)) return static_cast<double>(bits);
  return static_cast<double>(static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width));
}

}  // namespace kiln
