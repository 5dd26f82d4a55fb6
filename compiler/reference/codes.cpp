#include "compiler/reference/codes.h"

#include <bit>
#include <cmath>
#include <vector>

namespace kiln::reference {
namespace {

template <DType type>
double look_up(Code code) {
  static const std::vector<double> numbers = [] {
    std::vector<double> all(std::size_t{1} << bit_width(type));
    for (Code each = 0; each < all.size(); ++each) all[each] = decode_value(type, each);
    return all;
  }();
  return numbers[code];
}

// A double that any narrower float rounds as it would round the integer: lost bits stay as one sticky bit.
double rounded_to_odd(DType type, Code code) {
  const bool negative = type == i64 && static_cast<std::int64_t>(code) < 0;
  std::uint64_t size = negative ? -code : code;
  if (size >> 53 != 0 && (size & 0x7FF) != 0) size = (size & ~std::uint64_t{0x7FF}) | 0x800;
  return negative ? -static_cast<double>(size) : static_cast<double>(size);
}

}  // namespace

double number_of(DType type, Code code) {
  switch (type) {
    case f32: return std::bit_cast<float>(static_cast<std::uint32_t>(code));
    case f16: return look_up<f16>(code);
    case bf16: return std::bit_cast<float>(static_cast<std::uint32_t>(code << 16));
    case e4m3: return look_up<e4m3>(code);
    case e5m2: return look_up<e5m2>(code);
    case e2m1: return look_up<e2m1>(code);
    default: return decode_value(type, code);
  }
}

Code converted(DType from, DType to, Code code) {
  if (from == to) return code;
  if (!is_float(from) && is_integer(to)) return truncated(extended(from, code), bit_width(to));
  const bool may_round_twice = (from == i64 || from == u64) && to != f64;
  return encode_value(to, may_round_twice ? rounded_to_odd(from, code) : number_of(from, code));
}

bool is_nan(DType type, Code code) { return is_float(type) && std::isnan(number_of(type, code)); }

bool is_less(DType type, Code a, Code b) {
  if (is_signed_integer(type)) return with_sign(a, bit_width(type)) < with_sign(b, bit_width(type));
  if (!is_float(type)) return a < b;
  const double x = number_of(type, a), y = number_of(type, b);
  return x < y || (x == y && std::signbit(x) && !std::signbit(y));
}

Code least(DType type, Code a, Code b) { return is_nan(type, a) || is_less(type, b, a) ? b : a; }

Code greatest(DType type, Code a, Code b) { return is_nan(type, a) || is_less(type, a, b) ? b : a; }

}  // namespace kiln::reference
