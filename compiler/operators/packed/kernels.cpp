#include "packed/kernels.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <vector>

#include "gemm/epilogue.h"
#include "packed/order.h"

namespace kiln::ops {
namespace {

// Those of `PackedParts`.
struct Parts {
  Parts(const Params& p, decltype(input) declare, const char* prefix, DType word, Value depth, Value columns)
      : span(p.get("span", block_depth)), per_block(block_depth / span), has_zeros(p.get("has_zeros", false)) {
    const Value steps = ceil_div(depth, line_depth);
    const std::vector extents = {2 * steps, ceil_div(columns, 16) * 16 * per_block};
    codes = declare(std::string(prefix) + "codes", word, {steps, columns, line_words * 32 / bit_width(word)});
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
    const Parts parts(p, output, "out_", u4, depth, N);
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

namespace {

// One trip's weights in shared memory, on their way to the tensor cores.
class Weights {
 public:
  // Each run of the tile's columns: where it lies there, how long it is, and where it starts in the weights.
  using Runs = std::vector<std::tuple<int, int, Value>>;

  Weights(const Parts& parts, DType codes, DType wide, Value bits, const Tiling& tiling, const Runs& runs, Value step)
      : span_(parts.span), codes_(codes), bits_(bits), words_(alloc_shared(u32, {tiling.n, tiling.k / 8}, {"words"})) {
    const int line = std::min(tiling.k, line_depth), blocks = tiling.k / block_depth, per_block = parts.per_block;
    for (const auto& [place, count, first] : runs) {
      for (int k = 0; k < tiling.k; k += line) {
        const Value depth = step * tiling.k + k;
        copy(parts.codes.at(depth / line_depth, first, depth % line_depth / 8),
             count == tiling.n && line == tiling.k ? words_ : words_.slice(span(place, count), span(k / 8, line / 8)));
      }
    }
    const auto fetch = [&](const Tensor& from) {
      const Tile tile = alloc_shared(from.dtype(), {blocks, tiling.n * per_block});
      for (const auto& [place, count, first] : runs) {
        copy(from.at(step * blocks, first * per_block),
             count == tiling.n ? tile : tile.slice(all, span(place * per_block, count * per_block)));
      }
      return tile;
    };
    const Tile scales = fetch(parts.scales), zeros = parts.has_zeros ? fetch(parts.zeros) : Tile();
    scale_ =
        fragment(bit_width(scales.dtype()) == 16 ? scales.dtype() : wide, {tiling.n, blocks * per_block}, {"scale"});
    if (parts.has_zeros) zero_ = fragment(wide, scale_.shape(), {"zero"});
    for (const auto& [i, number] : parallel(tiling.n, blocks * per_block)) {
      const auto own = [&, i = i, number = number](const Tile& tile) -> Value {
        return tile(number / per_block, i * per_block + number % per_block);
      };
      scale_(i, number) = own(scales);
      if (!zero_) continue;
      const Value stored = cast(i32, own(zeros));
      (*zero_)(i, number) = cast(f32, select(stored > greatest_zero, 15 - stored, stored) + base(wide));
    }
  }

  // Fills `to` from `first` of the trip's K on.
  void expand(int first, const Tile& to) const {
    const int columns = to.extent(0), depth = to.extent(1);
    const DType wide = to.dtype();
    const Tile pairs = fragment(u32, {columns, depth / 2}, {"pairs"}), halves = pairs.bitcast(wide);
    for (const auto& [i, j] : parallel(columns, depth / 2)) {
      const Value two = words_(i, word_of_pair(first / 2 + j)) >> shift_of_pair(first / 2 + j);
      // The bits of an e2m1 become the sign and the lowest of the exponent.
      pairs(i, j) = codes_ == u4
                        ? (two & 0x000f000f) | bits_
                        : (two << 12 & 0x80008000U) | (wide == f16 ? two << 9 & 0x0e000e00 : two << 6 & 0x01c001c0);
    }
    for (const auto& [i, k] : parallel(columns, depth)) {
      const Value number = (first + k) / span_;
      const Value code = codes_ != u4 ? halves(i, k) * (wide == f16 ? 0x1p14 : 0x1p126)
                         : zero_      ? halves(i, k) - (*zero_)(i, number)
                                      : halves(i, k) - (base(wide) + 8);
      to(i, k) = code * scale_(i, number);
    }
  }

 private:
  // What `number_bits` make of the code 0.
  static int base(DType wide) { return wide == f16 ? 1024 : 128; }

  int span_;
  DType codes_;
  Value bits_;
  Tile words_, scale_;
  std::optional<Tile> zero_;
};

}  // namespace

// The weights are the left operand, which the tensor cores take from registers.
Kernel packed_gemm_kernel(const Params& p, const Hooks& hooks) {
  const Tiling tiling = Tiling::read(p);
  return kernel("packed_gemm", [&] {
    const Value M = dim("M"), K = dim("K"), N = dim("N"), columns = tiling.gate_run > 0 ? 2 * N : N;
    const Tensor A = input("a", p.get("a", f16), {M, K});
    const Value bits = scalar("number_bits", u32);
    const Parts parts(p, input, "", u32, K, columns);
    const Epilogue epilogue(p, hooks, {M, N});
    const auto [x, y] = grid({ceil_div(N, tiling.results()), ceil_div(M, tiling.m)}, tiling.threads);

    Weights::Runs runs = {{0, tiling.n, x * tiling.n}};
    if (const int half = tiling.gate_run; half > 1) runs = {{0, half, x * half}, {half, half, N + x * half}};
    const DType wide = parts.scales.dtype() == e8m0 ? bf16 : A.dtype();  // only bf16 has the range of e8m0
    // One piece is expanded while the other is multiplied.
    const int piece = std::min(tiling.k / 2, block_depth);
    const std::array pieces = {fragment(wide, {tiling.n, piece}, {"even"}), fragment(wide, {tiling.n, piece}, {"odd"})};
    const Tile sums = tiling.accumulator(f32);
    clear(sums);
    for (Value step : pipelined(ceil_div(K, tiling.k), tiling.stages)) {
      const Tile a = alloc_shared(A.dtype(), {tiling.m, tiling.k}, {"a_tile"});
      copy(A.at(y * tiling.m, step * tiling.k), a);
      const Weights weights(parts, p.get("codes", u4), wide, bits, tiling, runs, step);
      for (int first = 0; first < tiling.k; first += piece) {
        weights.expand(first, pieces.at(first / piece % 2));
        gemm(pieces.at(first / piece % 2), a.slice(all, span(first, piece)), sums, {.transpose_b = true});
      }
    }
    epilogue.store(tiling, sums, cast(i32, 0), y * tiling.m, x * tiling.results());
  });
}

}  // namespace kiln::ops
