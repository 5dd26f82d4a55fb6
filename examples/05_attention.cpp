// Causal attention in one pass over the keys. It shows chained gemms, a fragment as an operand, a trip count that
// differs from block to block, and a C++ function as part of a kernel.
#include <numbers>

#include "check.h"

using namespace kiln;

namespace {

constexpr int queries = 64, keys = 64, features = 64;

// Turns `score` into weights relative to the new running maximum, and rescales all that was relative to the old one.
void update_softmax(Tile score, Tile peak, Tile total, Tile out) {
  Tile part = fragment(f32, {queries}), decay = fragment(f32, {queries});
  reduce_max(score, part, 1);
  for (Value i : parallel(queries)) {
    Value higher = max(peak(i), part(i));
    decay(i) = exp2(peak(i) - higher);
    peak(i) = higher;
  }
  for (auto [i, j] : parallel(queries, keys)) score(i, j) = exp2(score(i, j) - peak(i));
  reduce_sum(score, part, 1);
  for (Value i : parallel(queries)) total(i) = total(i) * decay(i) + part(i);
  for (auto [i, j] : parallel(queries, features)) out(i, j) *= decay(i);
}

}  // namespace

Kernel causal_attention() {
  return kernel("causal_attention", [] {
    Value H = dim("H"), S = dim("S");
    Tensor Q = input("Q", f16, {H, S, features}), K = input("K", f16, {H, S, features});
    Tensor V = input("V", f16, {H, S, features}), O = output("O", f16, {H, S, features});
    auto [block, head] = grid({ceil_div(S, queries), H}, 128);
    Value first = block * queries;

    Tile q = alloc_shared(f16, {queries, features}), out = fragment(f32, {queries, features});
    Tile peak = fragment(f32, {queries}), total = fragment(f32, {queries});
    copy(Q.at(head, first, 0), q);
    fill(peak, -infinity);
    clear(total);
    clear(out);
    for (Value step : pipelined(ceil_div(first + queries, keys), 2)) {
      // A tile declared in a loop lives for one trip.
      Tile k = alloc_shared(f16, {keys, features}), v = alloc_shared(f16, {keys, features});
      Tile score = fragment(f32, {queries, keys}), weight = fragment(f16, {queries, keys});
      copy(K.at(head, step * keys, 0), k);
      copy(V.at(head, step * keys, 0), v);
      clear(score);
      gemm(q, k, score, {.transpose_b = true});
      const double scale = std::numbers::log2e / std::sqrt(features);
      for (auto [i, j] : parallel(queries, keys)) {
        score(i, j) = select(step * keys + j <= first + i, score(i, j) * scale, -infinity);
      }
      update_softmax(score, peak, total, out);
      copy(score, weight);
      gemm(weight, v, out);
    }
    for (auto [i, j] : parallel(queries, features)) out(i, j) /= total(i);
    copy(out, O.at(head, first, 0));
  });
}
KILN_EXPORT(causal_attention);

int main() {
  constexpr int heads = 2, length = 150;
  auto random = [] { return example::random_numbers(heads * length * features, 8, 0.125); };
  const example::Numbers q = random(), k = random(), v = random();

  const Device device = example::choose_device();
  const Sizes shape{heads, length, features};
  const Array out = device.array(f16, shape);
  const Function run = device.compile(causal_attention());
  run(device.array_of(f16, shape, q), device.array_of(f16, shape, k), device.array_of(f16, shape, v), out);

  auto expected = [&](int query, int feature) {
    double sum = 0, total = 0;
    for (int key = query - query % length; key <= query; ++key) {
      const double weight = std::exp(example::dot(q, query, k, key, features) / std::sqrt(features));
      sum += weight * v[key * features + feature];
      total += weight;
    }
    return sum / total;
  };
  return example::check(out, expected, 2e-3);
}
