// Y = relu(scale X Wᵀ + bias) in one kernel. It shows scalar arguments, and elementwise work on a gemm's result, which
// stays in the registers that the tensor cores wrote.
#include "check.h"

using namespace kiln;

Kernel linear_relu() {
  constexpr int bm = 128, bn = 64, bk = 32;

  return kernel("linear_relu", [] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor X = input("X", bf16, {M, K}), W = input("W", bf16, {N, K}), bias = input("bias", f32, {N});
    Value scale = scalar("scale", f32);
    Tensor Y = output("Y", f16, {M, N});
    auto [bx, by] = grid({ceil_div(N, bn), ceil_div(M, bm)}, 128);

    Tile x = alloc_shared(bf16, {bm, bk}), w = alloc_shared(bf16, {bn, bk}), y = fragment(f32, {bm, bn});
    clear(y);
    for (Value k : pipelined(ceil_div(K, bk), 3)) {
      copy(X.at(by * bm, k * bk), x);
      copy(W.at(bx * bn, k * bk), w);
      gemm(x, w, y, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(bm, bn)) y(i, j) = max(y(i, j) * scale + bias(bx * bn + j), 0);
    copy(y, Y.at(by * bm, bx * bn));  // converts to f16
  });
}
KILN_EXPORT(linear_relu);

int main() {
  constexpr int m = 150, n = 72, k = 96;
  const example::Numbers x = example::random_numbers(m * k), w = example::random_numbers(n * k);
  const example::Numbers bias = example::random_numbers(n);

  const Device device = example::choose_device();
  const Array y = device.array(f16, {m, n});
  const Function run = device.compile(linear_relu());
  run(device.array_of(bf16, {m, k}, x), device.array_of(bf16, {n, k}, w), device.array_of(f32, {n}, bias), 0.5, y);
  return example::check(y, [&](int i, int j) { return max(example::dot(x, i, w, j, k) * 0.5 + bias[j], 0); });
}
