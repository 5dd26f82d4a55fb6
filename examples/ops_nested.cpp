// Sequences of different lengths, each with weights of its own, in one call of ops::nested_bmm.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int count = 3, n = 40, k = 72;
  const Device device = example::choose_device();
  const example::Numbers w = example::random_numbers(count * n * k);
  const Array W = device.array_of(f16, {count, n, k}, w);

  std::vector<example::Numbers> x;
  std::vector<Array> X, Y;
  for (const int length : {5, 130, 64}) {
    x.push_back(example::random_numbers(length * k));
    X.push_back(device.array_of(f16, {length, k}, x.back()));
    Y.push_back(device.array(f16, {length, n}));
  }
  ops::nested_bmm(X, W.transposed(), Y, {.call = {.device = device}});

  int status = 0;
  for (int member = 0; member < count; ++member) {
    status |= example::check(Y[member], [&](int i, int j) { return example::dot(x[member], i, w, member * n + j, k); });
  }
  return status;
}
