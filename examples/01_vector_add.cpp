// The smallest kernel: Z = X + Y. It shows arguments, the grid and `parallel`.
#include "check.h"

using namespace kiln;

Kernel vector_add() {
  constexpr int chunk = 1024;

  // The lambda runs once, now, and Kiln records what it does.
  return kernel("vector_add", [] {
    Value N = dim("N");  // known at run time, from the arguments' shapes
    Tensor X = input("X", f32, {N}), Y = input("Y", f32, {N}), Z = output("Z", f32, {N});
    auto [block] = grid({ceil_div(N, chunk)}, 256);

    // The program of one block. Kiln spreads the iterations over its 256 threads. The last block needs no guard,
    // because a tensor reads as zero and ignores writes out of range.
    for (Value i : parallel(chunk)) {
      Value at = block * chunk + i;
      Z(at) = X(at) + Y(at);
    }
  });
}
KILN_EXPORT(vector_add);

int main() {
  constexpr int n = 5000;
  const example::Numbers x = example::random_numbers(n), y = example::random_numbers(n);

  const Device device = example::choose_device();
  const Array z = device.array(f32, {n});
  const Function run = device.compile(vector_add());
  run(device.array_of(f32, {n}, x), device.array_of(f32, {n}, y), z);
  return example::check(z, [&](int, int i) { return x[i] + y[i]; });
}
