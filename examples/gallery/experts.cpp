// The two products of a mixture of experts. They show gathered rows and scattered atomics.
//
// `order` lists the pairs (token * top + choice) by expert, each expert's padded with -1 to whole tiles of 128. `owner`
// has each tile's expert, or -1. Out of range a tensor reads as zero and ignores writes, so padding needs no test.
#include <kiln/language.h>

using namespace kiln;

namespace {

constexpr int rows = 128, columns = 256, depth = 64;

// A tile of rows of X, times an expert's weights.
template <class Row>
Tile product(const Tensor& X, const Row& row, const Tensor& weights, Value column) {
  Tile x = alloc_shared(f16, {rows, depth}), w = alloc_shared(f16, {columns, depth}),
       y = fragment(f32, {rows, columns});
  clear(y);
  for (Value k : pipelined(ceil_div(X.extent(1), depth), 4)) {
    for (auto [i, j] : parallel(rows, depth)) x(i, j) = X(row(i), k * depth + j);
    copy(weights.at(column, k * depth), w);
    gemm(x, w, y, {.transpose_b = true});
  }
  return y;
}

}  // namespace

Kernel experts_up(const Params& p) {
  const int top = p.get("top", 4);
  return kernel("experts_up", [&] {
    Value T = dim("T"), E = dim("E"), N = dim("N"), K = dim("K"), tiles = dim("tiles");
    Tensor X = input("X", f16, {T, K}), W = input("W", f16, {E, N, K});
    Tensor order = input("order", i32, {tiles * rows}), owner = input("owner", i32, {tiles});
    Tensor Y = output("Y", f16, {tiles * rows, N});
    auto [bx, by] = grid({ceil_div(N, columns), tiles}, 256);

    Value expert = owner(by), first = by * rows, column = bx * columns;
    if_(expert >= 0, [&] {
      auto token = [&](Value i) { return floor_div(order(first + i), top); };
      copy(product(X, token, W.slice(expert, all, all), column), Y.at(first, column));
    });
  });
}
KILN_EXPORT(experts_up);

Kernel experts_down(const Params& p) {
  const int top = p.get("top", 4);
  return kernel("experts_down", [&] {
    Value T = dim("T"), E = dim("E"), N = dim("N"), K = dim("K"), tiles = dim("tiles");
    Tensor X = input("X", f16, {tiles * rows, K}), W = input("W", f16, {E, N, K});
    Tensor order = input("order", i32, {tiles * rows}), owner = input("owner", i32, {tiles});
    Tensor shares = input("shares", f32, {T * top}), Y = inout("Y", f32, {T, N});
    auto [bx, by] = grid({ceil_div(N, columns), tiles}, 256);

    Value expert = owner(by), first = by * rows, column = bx * columns;
    if_(expert >= 0, [&] {
      Tile y = product(X, [&](Value i) { return first + i; }, W.slice(expert, all, all), column);
      for (auto [i, j] : parallel(rows, columns)) {
        Value pair = order(first + i);
        atomic_add(Y(floor_div(pair, top), column + j), y(i, j) * shares(pair));
      }
    });
  });
}
KILN_EXPORT(experts_down);
