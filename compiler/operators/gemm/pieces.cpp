#include "gemm/pieces.h"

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

}  // namespace kiln::ops
