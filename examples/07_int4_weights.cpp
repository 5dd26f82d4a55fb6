// Y = X Wᵀ for a few rows of X and 4-bit weights, with a scale for each 64 of them. It shows 4-bit elements, and
// expanding an operand in registers on its way to the tensor cores.
#include "check.h"

using namespace kiln;

constexpr int group = 64;

Kernel int4_linear() {
  constexpr int outputs = 64, rows = 16;

  return kernel("int4_linear", [] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Value groups = ceil_div(K, group);
    Tensor X = input("X", f16, {M, K}), W = input("W", i4, {N, K}), scale = input("scale", f16, {N, groups});
    Tensor Y = output("Y", f32, {M, N});
    auto [bx, by] = grid({ceil_div(N, outputs), ceil_div(M, rows)}, 128);

    // Tensor cores take the left operand from registers, so the weights go on the left and the result is Yᵀ.
    Tile packed = alloc_shared(i4, {outputs, group}), x = alloc_shared(f16, {rows, group});
    Tile w = fragment(f16, {outputs, group}), y = fragment(f32, {outputs, rows});
    clear(y);
    for (Value k : pipelined(groups, 4)) {
      copy(W.at(bx * outputs, k * group), packed);
      copy(X.at(by * rows, k * group), x);
      for (auto [i, j] : parallel(outputs, group)) w(i, j) = packed(i, j) * scale(bx * outputs + i, k);
      gemm(w, x, y, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(outputs, rows)) Y(by * rows + j, bx * outputs + i) = y(i, j);
  });
}
KILN_EXPORT(int4_linear);

int main() {
  constexpr int m = 5, n = 100, k = 256;
  const example::Numbers x = example::random_numbers(m * k), w = example::random_numbers(n * k, 7);
  const example::Numbers scale = example::random_numbers(n * k / group, 4, 0.25);
  example::Numbers expanded = w;
  for (int at = 0; at < n * k; ++at) expanded[at] *= scale[at / group];

  const Device device = example::choose_device();
  const Array y = device.array(f32, {m, n});
  const Function run = device.compile(int4_linear());
  run(device.array_of(f16, {m, k}, x), device.array_of(i4, {n, k}, w), device.array_of(f16, {n, k / group}, scale), y);
  return example::check(y, [&](int i, int j) { return example::dot(x, i, expanded, j, k); });
}
