// A linear layer with ops::gemm: first with the tiles that it chooses, then with an entry of the catalogue.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int m = 100, n = 72, k = 96;
  const example::Numbers x = example::random_numbers(m * k), w = example::random_numbers(n * k);
  const example::Numbers bias = example::random_numbers(n);
  const Device device = example::choose_device();
  const Array X = device.array_of(f16, {m, k}, x), W = device.array_of(f16, {n, k}, w);
  const Array B = device.array_of(f16, {n}, bias), Y = device.array(f16, {m, n}), Z = device.array(f16, {m, n});

  // The second operand is always (K, N), so weights that are stored as (N, K) are passed transposed.
  ops::Plan plan;
  ops::gemm(X, W.transposed(), Y, {.alpha = 0.5, .bias = B, .call = {.device = device, .plan = &plan}});
  for (const Param& choice : plan.params.given()) std::printf("%s = %s\n", choice.name.c_str(), choice.text.c_str());
  const int status = example::check(Y, [&](int i, int j) { return 0.5 * example::dot(x, i, w, j, k) + bias[j]; });

  const ops::Arguments arguments = {{{"a", X}, {"b", W.transposed()}, {"out", Z}}};
  const ops::Configuration fixed = ops::catalogue(device, "gemm", arguments).at(0);
  std::printf("running %s\n", fixed.name().c_str());
  fixed.run(arguments);
  return status | example::check(Z, [&](int i, int j) { return example::dot(x, i, w, j, k); });
}
