// A mixture-of-experts layer with ops::grouped_gemm, and the same in fp8 with ops::scaled_grouped_gemm.
#include <kiln/ops.h>

#include <algorithm>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int experts = 3, tokens = 150, n = 72, k = 96;
  const example::Numbers ends = {40, 40, tokens};  // the second expert gets no token
  const example::Numbers x = example::random_numbers(tokens * k), w = example::random_numbers(experts * n * k);
  const auto column_of = [&](int token, int j) {
    return static_cast<int>(std::ranges::upper_bound(ends, token) - ends.begin()) * n + j;
  };
  const auto product = [&](int i, int j) { return example::dot(x, i, w, column_of(i, j), k); };
  const Device device = example::choose_device();
  const Array offs = device.array_of(i32, {experts}, ends), Y = device.array(f32, {tokens, n});

  const Array X = device.array_of(bf16, {tokens, k}, x), W = device.array_of(bf16, {experts, n, k}, w);
  ops::grouped_gemm(X, W.transposed(), offs, Y, {.call = {.device = device}});
  const int status = example::check(Y, product);

  const example::Numbers sx = example::random_numbers(tokens, 4, 0.25),
                         sw = example::random_numbers(experts * n, 4, 0.25);
  const Array X8 = device.array_of(e4m3, {tokens, k}, x), W8 = device.array_of(e4m3, {experts, n, k}, w);
  const Array SX = device.array_of(f32, {tokens}, sx), SW = device.array_of(f32, {experts, n}, sw);
  ops::scaled_grouped_gemm(X8, W8.transposed(), SX, SW, offs, Y, {.call = {.device = device}});
  return status | example::check(Y, [&](int i, int j) { return product(i, j) * sx[i] * sw[column_of(i, j)]; });
}
