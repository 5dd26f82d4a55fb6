// One step of decoding: each of four heads has one query, and all share one head of keys and values, in a cache that is
// partly full.
#include <kiln/ops.h>

#include "check.h"

using namespace kiln;

int main() {
  constexpr int heads = 4, capacity = 256, filled = 150, features = 64;
  const auto random = [](int rows) { return example::random_numbers(rows * features, 8, 0.125); };
  const example::Numbers q = random(heads), k = random(capacity), v = random(capacity);
  const Device device = example::choose_device();
  const Sizes step{1, heads, 1, features}, cache{1, 1, capacity, features};
  const Array keys = device.array_of(f16, cache, k), values = device.array_of(f16, cache, v);
  const Array queries = device.array_of(f16, step, q), out = device.array(f16, step);

  ops::attention(queries, keys.sliced(2, 0, filled), values.sliced(2, 0, filled), out,
                 {.scale = 0.25, .call = {.device = device}});

  example::Numbers mixed(heads * features), totals(heads);
  for (int at = 0; at < heads * filled; ++at) {
    const int head = at / filled, key = at % filled;
    const double weight = std::exp(0.25 * example::dot(q, head, k, key, features));
    totals[head] += weight;
    for (int j = 0; j < features; ++j) mixed[head * features + j] += weight * v[key * features + j];
  }
  return example::check(out, [&](int head, int j) { return mixed[head * features + j] / totals[head]; }, 1e-3);
}
