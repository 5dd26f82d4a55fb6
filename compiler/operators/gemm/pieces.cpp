#include "compiler/operators/gemm/pieces.h"

#include <algorithm>

namespace kiln::ops {

Tiling Tiling::read(const Params& p) {
  return {p.get("block_m", 128), p.get("block_n", 128), p.get("block_k", 64),
          p.get("stages", 3),    p.get("threads", 128), p.get("swap", false)};
}

Tile Tiling::accumulator(DType type) const { return fragment(type, {swapped ? n : m, swapped ? m : n}, {"sums"}); }

void Tiling::multiply(const Tile& a, const Tile& b, const Tile& sums, GemmOptions options) const {
  options.transpose_a = options.transpose_b = swapped;
  kiln::gemm(swapped ? b : a, swapped ? a : b, sums, options);
}

void Tiling::for_each(const Tile& sums, const std::function<void(Value, Value, Value)>& body) const {
  for (const auto& [i, j] : parallel(sums.extent(0), sums.extent(1)))
    body(sums(i, j), swapped ? j : i, swapped ? i : j);
}

std::pair<Value, Value> share_of_steps(Value steps, Value split, Value splits) {
  const Value each = ceil_div(steps, splits), first = min(split * each, steps);
  return {first, min(each, steps - first)};
}

void sum_parts(const Tile& sums, int threads, Value count, const std::function<Value(Value, Value, Value)>& part) {
  // Each trip waits for memory once, so it loads as many parts as a thread has spare registers for.
  constexpr int spare_registers = 64, most = 8;
  const int rows = sums.extent(0), columns = sums.extent(1);
  const int together = std::clamp(spare_registers / ceil_div(rows * columns, threads), 1, most);
  clear(sums);
  for (Value first : serial(0, count, together)) {
    for (const auto& [i, j] : parallel(rows, columns)) {
      Value sum = sums(i, j);
      for (int next = 0; next < together; ++next) sum = sum + part(first + next, i, j);
      sums(i, j) = sum;
    }
  }
}

void merge_splits(const Tile& sums, int threads, Value tile, Value tiles, Value split, Value splits,
                  const std::function<void()>& finish) {
  const Tensor parts = workspace("parts", sums.dtype(), {tiles, splits, sums.extent(0), sums.extent(1)});
  const Tensor arrived = workspace("arrived", i32, {tiles}, {.zeroed = true});
  copy(sums, parts.at(tile, split, 0, 0));
  if_(atomic_add(arrived(tile), 1) == splits - 1, [&] {
    sum_parts(sums, threads, splits, [&](Value s, Value i, Value j) -> Value { return parts(tile, s, i, j); });
    finish();
  });
}

}  // namespace kiln::ops
