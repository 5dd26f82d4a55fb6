// Prunes a matrix of weights to 2:4, compresses it once, and multiplies by it on the sparse tensor cores.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int m = 200, n = 72, k = 256;
  const example::Numbers inputs = example::random_numbers(n * k);
  const Device device = example::choose_device();
  const ops::CallOptions call{.device = device};
  const Array weights = device.array_of(f16, {m, k}, example::random_numbers(m * k));
  const Array b = device.array_of(f16, {n, k}, inputs), out = device.array(f32, {m, n});

  ops::prune(weights, weights, {call});
  const auto [values, meta] = ops::compress(weights, i16, {.call = call});
  ops::sparse_gemm(values, meta, b.transposed(), out, {call});

  const Array again = device.array(f16, {m, k});
  ops::decompress(values, meta, again, {call});
  const example::Numbers pruned = weights.values();
  return example::check(again, [&](int i, int j) { return pruned[i * k + j]; }) |
         example::check(out, [&](int i, int j) { return example::dot(pruned, i, inputs, j, k); });
}
