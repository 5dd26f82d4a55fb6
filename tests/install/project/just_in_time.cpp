// Compiles the kernel as it runs, on the GPU or the emulator, and checks the result.
#include <kiln/kiln.h>

#include <iostream>
#include <vector>

#include "scale.h"

int main() {
  const kiln::Device device = kiln::Device::best();
  const kiln::Array x = device.array(kiln::f32, {3}, std::vector<float>{1, 2, 3}), y = device.array(kiln::f32, {3});
  device.compile(scale({{"factor", 2}}))(x, y);
  const bool right = y.to_vector<float>() == std::vector<float>{2, 4, 6};
  std::cout << (right ? "right" : "wrong") << " on " << device.description() << '\n';
  return right ? 0 : 1;
}
