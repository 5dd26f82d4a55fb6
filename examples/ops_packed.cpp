// A layer with 4-bit weights: they are packed once, and then serve any number of tokens.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int tokens = 5, n = 96, k = 256, group = 128;
  example::Numbers codes = example::random_numbers(n * k, 7);
  const example::Numbers signed_codes = codes, x = example::random_numbers(tokens * k);
  for (double& code : codes) code += 8;  // the zero point, where none is given
  const Device device = example::choose_device();
  const Array stored = device.array_of(u4, {n, k}, codes), out = device.array(f16, {tokens, n});
  const Array scales = device.array_of(f16, {k / group, n}, example::Numbers(k / group * n, 0.5));

  const ops::PackedWeights weights = ops::pack_weights(stored.transposed(), scales, {}, {.group = group});
  ops::packed_gemm(device.array_of(f16, {tokens, k}, x), weights, out);

  return example::check(out, [&](int i, int j) { return 0.5 * example::dot(x, i, signed_codes, j, k); });
}
