// Arithmetic on codes. The interpreter keeps every scalar and element as its bits, extended with zeros.
#pragma once

#include <kiln/dtype.h>

#include <cstdint>

namespace kiln::reference {

using Code = std::uint64_t;

constexpr int value_bits(DType type) { return type == boolean ? 1 : bit_width(type); }
constexpr Code truncated(std::uint64_t bits, int width) { return bits << (64 - width) >> (64 - width); }
constexpr std::int64_t with_sign(Code code, int width) {
  return static_cast<std::int64_t>(code << (64 - width)) >> (64 - width);
}
/// An integer's or boolean's code, extended to 64 bits as its sign says.
constexpr std::uint64_t extended(DType type, Code code) {
  return is_signed_integer(type) ? static_cast<std::uint64_t>(with_sign(code, bit_width(type))) : code;
}

/// `decode_value`, faster.
double number_of(DType type, Code code);
/// Rounds once. Between integers it wraps.
Code converted(DType from, DType to, Code code);

bool is_nan(DType type, Code code);
/// Takes -0 to be less than +0.
bool is_less(DType type, Code a, Code b);
// These ignore a NaN.
Code least(DType type, Code a, Code b);
Code greatest(DType type, Code a, Code b);

}  // namespace kiln::reference
