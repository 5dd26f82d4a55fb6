// The comparison of a result with what it should be.
#include <fmt/format.h>
#include <kiln/testkit.h>

#include <cmath>

namespace kiln::testkit {
namespace {

bool is_right(double got, double wanted, const Tolerance& tolerance) {
  if (std::isnan(wanted)) return std::isnan(got);
  if (std::isinf(wanted) || std::isinf(got)) return got == wanted;
  return std::abs(got - wanted) <= tolerance.absolute + tolerance.relative * std::abs(wanted);
}

// To an integer nothing is rounded, since truncating or saturating would excuse a wrong result.
double as_stored(DType type, double value) {
  return is_float(type) && std::isfinite(value) ? decode_value(type, encode_value(type, value)) : value;
}

}  // namespace

std::string mismatch(const Device& device, const TensorView& got, std::span<const double> wanted,
                     const Tolerance& tolerance) {
  if (got.size() != std::ssize(wanted)) {
    return fmt::format("{} has {} elements, but {} are wanted", got.str(), got.size(), wanted.size());
  }
  const std::vector<double> values = device.read_values(got);
  std::int64_t wrong = 0, first = 0;
  for (std::int64_t at = 0; at < got.size(); ++at) {
    if (!is_right(values[at], as_stored(got.dtype(), wanted[at]), tolerance) && wrong++ == 0) first = at;
  }
  if (wrong == 0) return {};
  Sizes index = got.extents();
  std::int64_t rest = first;
  for (int axis = got.rank() - 1; axis >= 0; rest /= got.extent(axis--)) index[axis] = rest % got.extent(axis);
  return fmt::format("{} of the elements of {} {} wrong; the first, at {}, is {} and not {}", wrong, got.str(),
                     wrong == 1 ? "is" : "are", index.str(), values[first], wanted[first]);
}

}  // namespace kiln::testkit
