// What the examples share: a device, data for it, and a check of the result.
#pragma once

#include <kiln/kiln.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

namespace example {

using Numbers = std::vector<double>;

/// The GPU if there is one, else the emulator. Says which.
inline kiln::Device choose_device() {
  const kiln::Device device = kiln::Device::best();
  std::printf("device: %s\n", device.description().c_str());
  return device;
}

/// Seeded integers from `-most` to `most`, times `unit`. Sums and products of them are exact.
inline Numbers random_numbers(std::size_t count, int most = 3, double unit = 1) {
  static std::minstd_rand random;
  Numbers numbers(count);
  for (double& number : numbers) number = (static_cast<int>(random() % (2 * most + 1)) - most) * unit;
  return numbers;
}

/// Row `row` of `a` times row `column` of `b`, where rows have `depth` elements.
inline double dot(const Numbers& a, int row, const Numbers& b, int column, int depth) {
  double sum = 0;
  for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[column * depth + k];
  return sum;
}

/// Compares element (i, j) of `result`, whose last axis is j, with `expected(i, j)`. Gives the program's exit status.
template <class Expected>
int check(const kiln::Array& result, const Expected& expected, double tolerance = 0) {
  const Numbers values = result.values();
  const int count = static_cast<int>(values.size()), columns = static_cast<int>(result.extent(-1));
  for (int at = 0; at < count; ++at) {
    const double wanted = expected(at / columns, at % columns);
    if (std::abs(values[at] - wanted) <= tolerance) continue;
    std::printf("wrong: element (%d, %d) is %g, not %g\n", at / columns, at % columns, values[at], wanted);
    return 1;
  }
  std::printf("all %d results are right\n", count);
  return 0;
}

}  // namespace example
