#include "gemm/pieces.h"

namespace kiln::ops {

Tiling Tiling::read(const Params& p) {
  return {p.get("block_m", 128), p.get("block_n", 128), p.get("block_k", 64), p.get("stages", 3),
          p.get("threads", 128), p.get("swap", false),  p.get("gate_run", 0)};
}

std::vector<Tiling::Run> Tiling::gate_runs() const {
  std::vector<Run> runs;
  for (int number = 0; gate_run > 0 && number < n / gate_run; ++number)
    runs.push_back({number * gate_run, number % 2, number / 2 * gate_run});
  return runs;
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

void Tiling::for_each_result(const Tile& sums,
                             const std::function<void(const std::vector<Value>&, Value, Value)>& body) const {
  if (gate_run == 0) return for_each(sums, [&](Value sum, Value i, Value j) { body({sum}, i, j); });
  for (const auto& [first, second] : parallel(swapped ? n / 2 : m, swapped ? m : n / 2)) {
    const Value i = swapped ? second : first, j = swapped ? first : second;
    const auto sum = [&](Value column) -> Value { return swapped ? sums(column, i) : sums(i, column); };
    const Value gate = 2 * gate_run == n ? j : j / gate_run * (2 * gate_run) + j % gate_run;
    body({sum(gate), sum(gate + gate_run)}, i, j);
  }
}

}  // namespace kiln::ops
