// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

/// The type of a scalar or of an element. Two 4-bit elements share a byte, the even one low. A `boolean` takes a byte.
enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  e4m3,
  e5m2,
  e2m1,
  e8m0,
  i64,
  i32,
  i16,
  i8,
  i4,
  u64,
  u32,
  u16,
  u8,
  u4,
  boolean
};
using enum DType;

/// Bits of storage for one element.
constexpr int bit_width(DType type) {
  switch (type) {
    case f64:
    case i64:
    case u64: return 64;
    case f32:
    case i32:
    case u32: return 32;
    case f16:
    case bf16:
    case i16:
    case u16: return 16;
    case e2m1:
    case i4:
    case u4: return 4;
    default: return 8;
  }
}

constexpr bool is_float(DType type) { return type <= e8m0; }
constexpr bool is_signed_integer(DType type) { return type >= i64 && type <= i4; }
constexpr bool is_unsigned_integer(DType type) { return type >= u64 && type <= u4; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

/// The name as it is written in a program, such as "bf16".
std::string_view dtype_name(DType type);
std::optional<DType> parse_dtype(std::string_view name);

/// The code of the `type` value nearest to `value`, by the language's rules: to a float it rounds to nearest even and
/// saturates for the 8- and 4-bit ones; to an integer it truncates and saturates, and NaN gives 0.
std::uint64_t encode_value(DType type, double value);
/// The value of a code held in the low bits of `bits`.
double decode_value(DType type, std::uint64_t bits);

}  // namespace kiln
