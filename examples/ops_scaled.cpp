// A linear layer whose weights have 4 bits and a scale for each 16, with ops::scaled_gemm.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int m = 4, n = 100, k = 256, block = 16;
  const example::Numbers x = example::random_numbers(m * k), w = example::random_numbers(n * k, 4, 0.5);
  example::Numbers scales(n * k / block), expanded = w;
  for (std::size_t at = 0; at < scales.size(); ++at) scales[at] = 0.25 * static_cast<double>(1 + at % 5);
  for (int at = 0; at < n * k; ++at) expanded[at] *= scales[at / block];

  const Device device = example::choose_device();
  const Array X = device.array_of(f16, {m, k}, x), Y = device.array(f32, {m, n});
  const Array W = device.array_of(e2m1, {n, k}, w), S = device.array_of(e4m3, {n, k / block}, scales);
  // X has no scales. The weights and theirs are stored along K, and so are passed transposed.
  ops::scaled_gemm(X, W.transposed(), {}, S.transposed(), Y, ops::ScaleMode::nv16, {.call = {.device = device}});
  return example::check(Y, [&](int i, int j) { return example::dot(x, i, expanded, j, k); });
}
