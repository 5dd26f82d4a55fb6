// Normalises rows of f16 into f32, and then takes their softmax in place.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int m = 10, n = 1000;
  constexpr double eps = 1e-6;
  const example::Numbers x = example::random_numbers(m * n), weight = example::random_numbers(n);
  const Device device = example::choose_device();
  const ops::RowwiseOptions options{.call = {.device = device}};
  const Array y = device.array(f32, {m, n});

  ops::rms_norm(device.array_of(f16, {m, n}, x), device.array_of(f16, {n}, weight), y, eps, options);
  ops::softmax(y, y, options);

  example::Numbers powers(m * n), totals(m);
  for (int i = 0; i < m; ++i) {
    const double root = std::sqrt(example::dot(x, i, x, i, n) / n + eps);
    for (int j = 0; j < n; ++j) totals[i] += powers[i * n + j] = std::exp(x[i * n + j] / root * weight[j]);
  }
  return example::check(y, [&](int i, int j) { return powers[i * n + j] / totals[i]; }, 1e-7);
}
