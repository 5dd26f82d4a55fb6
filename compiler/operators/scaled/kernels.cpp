#include "scaled/kernels.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <tuple>
#include <vector>

#include "gemm/epilogue.h"
#include "scaled/side.h"

namespace kiln::ops {
namespace {

// The arguments of a product, and one block's place in it.
struct Block {
  Block(const Params& p, const Hooks& hooks)
      : tiling(Tiling::read(p)),
        batched(p.get("batched", false)),
        L(batched ? dim("L") : cast(i32, 1)),
        M(dim("M")),
        N(dim("N")),
        K(dim("K")),
        a(p, /*is_b=*/false, L, M, K),
        b(p, /*is_b=*/true, L, N, K) {
    a.declare_values();
    b.declare_values();
    a.declare_scales();
    b.declare_scales();
    epilogue.emplace(p, hooks, batched ? std::vector{L, M, N} : std::vector{M, N});

    auto [x, y, z] = grid({ceil_div(N, tiling.n), ceil_div(M, tiling.m), L}, tiling.threads);
    row = y * tiling.m;
    column = x * tiling.n;
    steps = ceil_div(K, tiling.k);
    batch = z;
    a.enter(batch);
    b.enter(batch);
  }

  void finish(const Tile& sums, const std::function<Value(Value, Value, Value)>& scaled = nullptr) const {
    epilogue->store(tiling, sums, batch, row, column, scaled);
  }

  Tiling tiling;
  bool batched;
  Value L, M, N, K;
  Side a, b;
  std::optional<Epilogue> epilogue;
  Value batch, row, column, steps;
};

Tile fetch_values(const Side& side, Value line, Value first_depth, int lines, int depth) {
  Tile values = alloc_shared(side.dtype(), side.order(lines, depth), {side.is_b() ? "b_tile" : "a_tile"});
  copy(side.values().at(side.order(line, first_depth)), values);
  return values;
}

// Scale `number` of each of a tile's lines. Through shared memory they arrive while earlier gemms run.
std::optional<Tile> fetch_line_scales(const Side& side, Value line, Value number, int lines) {
  if (!side.scaled()) return std::nullopt;
  Tile scales = alloc_shared(f32, {lines}, {side.is_b() ? "sb_tile" : "sa_tile"});
  copy(side.scales().slice(side.order<Slice>(all, number)).at(line), scales);
  return scales;
}

void scale_at_end(const Block& block, bool fast_accum) {
  const Tiling& tiling = block.tiling;
  Tile sums = tiling.accumulator(is_integer(block.a.dtype()) && is_integer(block.b.dtype()) ? i32 : f32);
  clear(sums);
  for (Value step : pipelined(block.steps, tiling.stages)) {
    Value depth = step * tiling.k;
    Tile a = fetch_values(block.a, block.row, depth, tiling.m, tiling.k);
    Tile b = fetch_values(block.b, block.column, depth, tiling.n, tiling.k);
    tiling.multiply(a, b, sums, {.fast_accum = fast_accum});
  }
  const std::optional<Tile> sa = fetch_line_scales(block.a, block.row, 0, tiling.m);
  const std::optional<Tile> sb = fetch_line_scales(block.b, block.column, 0, tiling.n);
  block.finish(sums, [&](Value sum, Value i, Value j) {
    Value by_row = sa ? sum * (*sa)(i) : sum;
    return sb ? by_row * (*sb)(j) : by_row;
  });
}

// The scales of B for each block of 128 that a tile's columns may touch. A load from DRAM amid the steps would wait
// behind all that the rings have asked for, so those of any usual K come ahead of the first step.
class ColumnScales {
 public:
  explicit ColumnScales(const Block& block) : side_(block.b), first_(block.column / block_depth) {
    const int width = block.tiling.n, count = ceil_div(width + block_depth - std::gcd(width, block_depth), block_depth);
    for (int n = 0; n < count && side_.scaled(); ++n)
      copy(side_.scales().slice(all, first_ + n).at(0), staged_.emplace_back(alloc_shared(f32, {ahead}, {"sb"})));
  }

  int count() const { return std::max<int>(std::ssize(staged_), 1); }

  Value at(Value number, int n) const {
    if (!side_.scaled()) return cast(f32, 1);
    Var scale = var("sb", f32, staged_[n](min(number, ahead - 1)));
    if_(number >= ahead, [&] { scale = side_.scales()(number, first_ + n); });
    return scale;
  }

 private:
  static constexpr int ahead = 256;

  const Side& side_;
  Value first_;
  std::vector<Tile> staged_;
};

// Adds the product of a `piece` of the tile for one block of K, times its scales. `rows` has those of A.
void add_scaled(const Block& block, const Tiling& piece, const ColumnScales& column_scales, Value number,
                const Tile& rows, const Tile& product, const Tile& sums, int top, int left) {
  // The tile starts at some multiple of `run` in its first block.
  const int run = std::gcd(block.tiling.n, block_depth), unit = std::gcd(std::gcd(run, piece.n), 8);
  const int last = std::min((left + piece.n - 1 + block_depth - run) / block_depth, column_scales.count() - 1);
  const int first = std::min(left / block_depth, last);
  std::vector<Tile> factors;
  for (int n = first; n <= last; ++n) {
    const Tile& by_row = factors.emplace_back(fragment(f32, {piece.m}));
    Value sb = column_scales.at(number, n);
    for (Value i : parallel(piece.m)) by_row(i) = rows(i) * sb;
  }
  piece.for_each(product, [&](Value term, Value i, Value j) {
    Value factor = factors[0](i);
    for (int n = first + 1; n <= last; ++n) {
      Value is_reached = left + j / unit * unit >= n * block_depth - block.column % block_depth;
      factor = select(is_reached, factors[n - first](i), factor);
    }
    (piece.swapped ? sums(left + j, top + i) : sums(top + i, left + j)) += term * factor;
  });
}

// Each block's product is formed apart and then added: in halves, if it would not fit beside the sums. In a step of
// several blocks, one is added while the next is formed.
void scale_each_block(const Block& block) {
  constexpr int most_apart = 96;  // registers
  const Tiling& tiling = block.tiling;
  if (block_depth % tiling.k != 0 && tiling.k % block_depth != 0) {
    throw Error({}, "a step of scaled_gemm must not straddle two blocks of 128",
                "let block_k divide 128, or be a multiple of it");
  }
  Tiling piece = tiling;
  piece.k = std::min(tiling.k, block_depth);
  if (int& longer = tiling.n >= tiling.m ? piece.n : piece.m;
      tiling.m * tiling.n > most_apart * tiling.threads && longer % 16 == 0)
    longer /= 2;

  const ColumnScales column_scales(block);
  Tile sums = tiling.accumulator(f32);
  clear(sums);
  for (Value step : pipelined(block.steps, tiling.stages)) {
    std::vector<std::tuple<Value, Tile, Tile, std::optional<Tile>, Tile>> parts;  // one for each block
    for (int start = 0; start < tiling.k; start += piece.k) {
      Value depth = step * tiling.k + start;
      parts.push_back({depth / block_depth, fetch_values(block.a, block.row, depth, tiling.m, piece.k),
                       fetch_values(block.b, block.column, depth, tiling.n, piece.k),
                       fetch_line_scales(block.a, block.row, depth / block_depth, tiling.m), piece.accumulator(f32)});
    }
    for (int top = 0; top < tiling.m; top += piece.m) {
      for (int left = 0; left < tiling.n; left += piece.n) {
        std::vector<Tile> rows;
        for (const auto& [number, a, b, sa, product] : parts) {
          const Tile& own = rows.emplace_back(fragment(f32, {piece.m}));
          for (Value i : parallel(piece.m)) own(i) = sa ? Value((*sa)(top + i)) : cast(f32, 1);
          clear(product);
          piece.multiply(piece.m == tiling.m ? a : a.slice(span(top, piece.m), all),
                         piece.n == tiling.n ? b : b.slice(all, span(left, piece.n)), product, {.fast_accum = true});
        }
        for (auto own = rows.begin(); const auto& [number, a, b, sa, product] : parts)
          add_scaled(block, piece, column_scales, number, *own++, product, sums, top, left);
      }
    }
  }
  block.finish(sums);
}

// A loop over {lines, depth} in which four lanes share a line, each with runs of neighbours, and a warp has `height`
// lines. Warps that find no lines of their own divide the runs.
Loop<2> by_runs(int lines, int depth, int run, int height, int threads) {
  const int warps = threads / 32, down = std::clamp(lines / height, 1, warps), along = warps / down;
  if (run == 2 || lines % (down * height) != 0 || warps % down != 0 || run % (2 * along) != 0)
    return parallel(lines, depth);
  const int own = run / along;
  return parallel(lines, depth)
      .with_layout({.reg = {{own, 1, 1},
                            {height / 8, 0, 8},
                            {depth / (4 * run), 1, 4 * run},
                            {lines / (down * height), 0, down * height}},
                    .lane = {{4, 1, run}, {8, 0, 1}},
                    .warp = {{down, 0, height}, {along, 1, own}}});
}

// A tile of one side, on its way through shared memory.
struct Fetched {
  Fetched(const Side& side, Value line, Value first_depth, int lines, int depth)
      : side(side),
        line(line),
        first_depth(first_depth),
        lines(lines),
        depth(depth),
        values(fetch_values(side, line, first_depth, lines, depth)) {
    if (side.scaled()) scales = side.fetch_scales(line, first_depth, lines, depth);
  }

  // The elements times their scales, as {lines, depth}. Four lanes share a line of a tensor core's operand, and take
  // turns at its pairs of elements. The order within K is free, so each lane is instead given `run` neighbours, which
  // it loads and converts together.
  Tile expanded(DType type, int run, int height, int threads) const {
    auto place = [&](Value k) {
      if (run == 2) return k;
      Value lane = k / run % 4, pair = k % run / 2;
      return k / (4 * run) * (4 * run) + pair * 8 + lane * 2 + k % 2;
    };
    const Loop<2> elements = by_runs(lines, depth, run, height, threads);
    Tile wide = fragment(side.scaled() ? type : side.dtype(), {lines, depth});
    if (!side.scaled()) {
      for (const auto& [i, k] : elements) wide(i, place(k)) = values(side.order(i, k));
      return wide;
    }
    Tile factors = fragment(type, {lines, depth / side.span()});
    for (const auto& [i, number] : parallel(lines, depth / side.span())) {
      factors(i, number) = side.fetched_scale(scales, line, first_depth, i, number, type);
    }
    for (const auto& [i, k] : elements) {
      Value element = cast(type, values(side.order(i, k)));
      wide(i, place(k)) = element * factors(i, k / side.span());
    }
    return wide;
  }

  const Side& side;
  Value line, first_depth;
  int lines, depth;
  Tile values, scales;
};

}  // namespace

Kernel scaled_sums_kernel(const Params& p, const Hooks& hooks) {
  const bool fast_accum = p.get("fast_accum", false);
  return kernel("scaled_gemm", [&] {
    const Block block(p, hooks);
    block.a.span() == block_depth ? scale_each_block(block) : scale_at_end(block, fast_accum);
  });
}

Kernel scaled_operands_kernel(const Params& p, const Hooks& hooks) {
  const DType wide = p.get("wide", bf16);
  const int run = p.get("run", 2);
  return kernel("scaled_gemm", [&] {
    const Block block(p, hooks);
    const Tiling& tiling = block.tiling;
    if (run < 2 || run % 2 != 0 || tiling.k % (4 * run) != 0) {
      throw Error({}, "run of scaled_gemm must be even, and divide a quarter of block_k");
    }
    Tile sums = tiling.accumulator(f32);
    clear(sums);
    for (Value step : pipelined(block.steps, tiling.stages)) {
      Value depth = step * tiling.k;
      const Fetched a(block.a, block.row, depth, tiling.m, tiling.k),
          b(block.b, block.column, depth, tiling.n, tiling.k);
      const Fetched &left = tiling.swapped ? b : a, &right = tiling.swapped ? a : b;
      Tile in_shared = right.values;
      const bool is_ready = !right.side.scaled() && run == 2;
      if (!is_ready) {
        Tile passing = right.expanded(wide, run, 8, tiling.threads);
        in_shared = alloc_shared(passing.dtype(), passing.shape());
        copy(passing, in_shared);
      }
      Tile in_registers = left.expanded(wide, run, 16, tiling.threads);
      gemm(in_registers, in_shared, sums, {.transpose_b = !is_ready || tiling.swapped});
    }
    block.finish(sums);
  });
}

Kernel expand_kernel(const Params& p) {
  const bool batched = p.get("batched", false);
  const int lines = p.get("lines", 16), depth = p.get("depth", 512), warps = 8;
  return kernel("expand", [&] {
    Value L = batched ? dim("L") : cast(i32, 1), R = dim("R"), K = dim("K");
    Side side(p, p.get("is_b", false), L, R, K);
    side.declare_values();
    side.declare_scales();
    Tensor whole = output("wide", p.get("wide", bf16), side.extents());
    auto [x, y, batch] = grid({ceil_div(K, depth), ceil_div(R, lines), L}, 32 * warps);
    side.enter(batch);
    Tensor wide = batched ? whole.slice(batch, all, all) : whole;

    // All loads are under way before the first store, and a warp's stores leave no gaps.
    const FragmentLayout layout = {
        .reg = {{8, 1, 1}, {ceil_div(depth, 256), 1, 256}, {ceil_div(lines, warps), 0, warps}},
        .lane = {{32, 1, 8}},
        .warp = {{warps, 0, 1}}};
    Tile held = fragment(wide.dtype(), {lines, depth},
                         {.layout = p.get("along_k", true) ? std::optional(layout) : std::nullopt});
    for (const auto& [i, k] : parallel(lines, depth)) {
      Value line = y * lines + i, at = x * depth + k;
      Value element = cast(wide.dtype(), side.values()(side.order(line, at)));
      held(i, k) = element * side.scale_of(line, at, wide.dtype());
    }
    for (const auto& [i, k] : parallel(lines, depth)) wide(side.order(y * lines + i, x * depth + k)) = held(i, k);
  });
}

}  // namespace kiln::ops
