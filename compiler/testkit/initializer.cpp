// Seeded elements.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/testkit.h>

namespace kiln::testkit {

Initializer Initializer::integers(int low, int high) {
  if (low > high) throw Error({}, fmt::format("there are no integers from {} to {}", low, high));
  return {Kind::integers, low, high};
}

Initializer Initializer::exact(DType in, DType out) {
  if (bit_width(in) == 4) return {Kind::codes, 0, 15};
  if (in == e8m0) return scales();
  const int most = bit_width(in) <= 8 || bit_width(out) <= 8 ? 1 : 2;
  return integers(is_unsigned_integer(in) || is_unsigned_integer(out) || in == boolean ? 0 : -most, most);
}

std::vector<double> Initializer::values(DType type, std::int64_t count, std::uint64_t seed) const {
  if (kind_ == Kind::none) throw Error({}, "an uninitialised tensor has no values");
  if (count < 0) throw Error({}, fmt::format("there cannot be {} values", count));
  const auto held = [&](std::int64_t number) {
    if (kind_ == Kind::codes) return decode_value(type, number);
    const auto value = static_cast<double>(number);
    if (decode_value(type, encode_value(type, value)) != value) {
      throw Error({}, fmt::format("{} cannot hold {}, which is among the integers from {} to {}", dtype_name(type),
                                  number, low_, high_));
    }
    return value;
  };
  // The standard fixes the engine's numbers, but not those of its distributions.
  std::mt19937_64 random(seed);
  const std::uint64_t choices = std::int64_t{high_} - low_ + 1;
  held(low_);
  held(high_);
  std::vector<double> made(count);
  for (double& value : made) value = held(low_ + static_cast<std::int64_t>(random() % choices));
  return made;
}

}  // namespace kiln::testkit
