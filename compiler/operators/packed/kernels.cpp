#include "packed/kernels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "gemm/epilogue.h"
#include "packed/order.h"

namespace kiln::ops {
namespace {

// Those of `PackedParts`.
struct Parts {
  Parts(const Params& p, decltype(input) declare, const char* prefix, Value depth, Value columns)
      : span(p.get("span", block_depth)), per_block(block_depth / span), has_zeros(p.get("has_zeros", false)) {
    const Value steps = ceil_div(depth, line_depth);
    const std::vector extents = {2 * steps, ceil_div(columns, 16) * 16 * per_block};
    codes = declare(std::string(prefix) + "codes", p.get("codes", u4), {steps, columns, line_depth});
    scales = declare(std::string(prefix) + "scales", p.get("scale", f16), extents);
    if (has_zeros) zeros = declare(std::string(prefix) + "zeros", u8, extents);
  }

  int span, per_block;
  bool has_zeros;
  Tensor codes, scales, zeros;
};

Value nibble(Value word, Value number) { return word >> 4 * number & 15; }

}  // namespace

Kernel pack_kernel(const Params& p) {
  constexpr int columns = 16;
  const auto layout = static_cast<WeightLayout>(p.get("layout", 0));
  const bool plain = layout == WeightLayout::plain, gptq = layout == WeightLayout::gptq;
  return kernel("pack_weights", [&] {
    const Value K = dim("K"), N = dim("N"), G = dim("G");
    const Tensor codes = input("codes", plain ? u4 : i32, {gptq ? K / 8 : K, plain || gptq ? N : N / 8});
    const Tensor scales = input("scales", p.get("scale", f16), {G, N});
    const Tensor zeros =
        p.get("has_zeros", false) ? input("zeros", plain ? u8 : i32, {G, plain ? N : ceil_div(N, 8)}) : Tensor();
    const bool reordered = p.get("reordered", false);
    const Tensor rows = reordered ? input("rows", i32, {K}) : Tensor();
    const Value group = scalar("group", i32), depth = scalar("depth", i32);
    const Parts parts(p, output, "out_", depth, N);
    const auto [x, step] = grid({ceil_div(N, columns), ceil_div(K, line_depth)}, 256);

    const auto of_column = [&](Value word, Value n) { return nibble(word, gptq ? n % 8 : n % 8 / 2 + n % 2 * 4); };
    const auto zero_at = [&](Value k, Value n) {
      return plain ? cast(i32, zeros(k / group, n)) : of_column(zeros(k / group, n / 8), n) + int{gptq};
    };
    const auto is_mirrored = [&](Value k, Value n) {
      return parts.has_zeros ? zero_at(k, n) > greatest_zero : Value(false);
    };
    for (const auto& [j, place] : parallel(columns, line_depth)) {
      const Value n = x * columns + j, k = step * line_depth + code_at(place);
      const Value row = reordered ? select(k < K, rows(k), K) : k;
      const Value code = plain  ? cast(i32, codes(row, n))
                         : gptq ? nibble(codes(row / 8, n), row % 8)
                                : of_column(codes(row, n / 8), n);
      parts.codes(step, n, place) = select(is_mirrored(k, n), 15 - code, code);
    }
    for (const auto& [block, j, number] : parallel(2, columns, parts.per_block)) {
      const Value n = x * columns + j, k = step * line_depth + block * block_depth + number * parts.span;
      const Value scale = scales(k / group, n), place = n * parts.per_block + number;
      parts.scales(2 * step + block, place) = parts.has_zeros ? select(is_mirrored(k, n), -scale, scale) : scale;
      if (parts.has_zeros) parts.zeros(2 * step + block, place) = zero_at(k, n);
    }
  });
}

Kernel reorder_kernel(const Params& p) {
  constexpr int width = 1024;
  return kernel("reorder", [&] {
    const Value M = dim("M"), K = dim("K");
    const Tensor a = input("a", p.get("a", f16), {M, K}), rows = input("rows", i32, {K});
    const Tensor out = output("reordered", a.dtype(), {M, K});
    const auto [x, row] = grid({ceil_div(K, width), M}, 128);
    for (Value j : parallel(width)) out(row, x * width + j) = a(row, rows(x * width + j));
  });
}

// The weights are the left operand, which the tensor cores take from registers.
Kernel packed_gemm_kernel(const Params& p, const Hooks& hooks) {
  const Tiling tiling = Tiling::read(p);
  return kernel("packed_gemm", [&] {
    const Value M = dim("M"), K = dim("K"), N = dim("N"), columns = tiling.gate_run > 0 ? 2 * N : N;
    const Tensor A = input("a", p.get("a", f16), {M, K});
    const Parts parts(p, input, "", K, columns);
    const Epilogue epilogue(p, hooks, {M, N});
    const auto [x, y] = grid({ceil_div(N, tiling.results()), ceil_div(M, tiling.m)}, tiling.threads);

    // Each run of the tile's columns: where it lies there, how long it is, and where it starts in the weights.
    std::vector<std::tuple<int, int, Value>> runs = {{0, tiling.n, x * tiling.n}};
    if (const int half = tiling.gate_run; half > 1) runs = {{0, half, x * half}, {half, half, N + x * half}};
    const int blocks = tiling.k / block_depth, line = std::min(tiling.k, line_depth), per_block = parts.per_block;
    // Only bf16 has the range of e8m0.
    const DType wide = parts.scales.dtype() == e8m0 ? bf16 : A.dtype();

    const Tile sums = tiling.accumulator(f32);
    clear(sums);
    for (Value step : pipelined(ceil_div(K, tiling.k), tiling.stages)) {
      const Value depth = step * tiling.k;
      const Tile codes = alloc_shared(parts.codes.dtype(), {tiling.n, tiling.k}, {"codes_tile"});
      const Tile a = alloc_shared(A.dtype(), {tiling.m, tiling.k}, {"a_tile"});
      for (const auto& [place, count, first] : runs) {
        for (int k = 0; k < tiling.k; k += line) {
          copy(parts.codes.at((depth + k) / line_depth, first, depth % line_depth),
               count == tiling.n && line == tiling.k ? codes : codes.slice(span(place, count), span(k, line)));
        }
      }
      copy(A.at(y * tiling.m, depth), a);
      // For each column, the numbers that stand for each `span` of K.
      const auto fetch = [&](const Tensor& from) {
        const Tile tile = alloc_shared(from.dtype(), {blocks, tiling.n * per_block});
        for (const auto& [place, count, first] : runs) {
          copy(from.at(step * blocks, first * per_block),
               count == tiling.n ? tile : tile.slice(all, span(place * per_block, count * per_block)));
        }
        return tile;
      };
      const Tile scales = fetch(parts.scales), zeros = parts.has_zeros ? fetch(parts.zeros) : Tile();
      const Tile scale =
          fragment(bit_width(scales.dtype()) == 16 ? scales.dtype() : wide, {tiling.n, blocks * per_block}, {"scale"});
      const Tile zero = parts.has_zeros ? fragment(u8, scale.shape(), {"zero"}) : Tile();
      for (const auto& [i, number] : parallel(tiling.n, blocks * per_block)) {
        scale(i, number) = scales(number / per_block, i * per_block + number % per_block);
        if (parts.has_zeros) zero(i, number) = zeros(number / per_block, i * per_block + number % per_block);
      }
      const Tile w = fragment(wide, {tiling.n, tiling.k}, {"weights"});
      for (const auto& [i, k] : parallel(tiling.n, tiling.k)) {
        Value code = cast(wide, codes(i, place_of_code(k)));
        if (parts.has_zeros) {
          const Value stored = cast(i32, zero(i, k / parts.span));
          code = code - cast(wide, min(select(stored > greatest_zero, 15 - stored, stored), greatest_zero));
        } else if (codes.dtype() == u4) {
          code = code - 8;
        }
        w(i, k) = code * scale(i, k / parts.span);
      }
      gemm(w, a, sums, {.transpose_b = true});
    }
    epilogue.store(tiling, sums, cast(i32, 0), y * tiling.m, x * tiling.results());
  });
}

}  // namespace kiln::ops
