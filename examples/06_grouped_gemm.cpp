// A mixture-of-experts layer: each group of rows of X meets its own weights, and only the device knows the groups'
// sizes. It shows views with run-time bounds, `Var`, and a persistent loop with one block for each multiprocessor.
#include <algorithm>

#include "check.h"

using namespace kiln;

Kernel experts() {
  constexpr int bm = 64, bn = 64, bk = 64;

  return kernel("experts", [] {
    Value G = dim("G"), M = dim("M"), N = dim("N"), K = dim("K");
    Tensor X = input("X", bf16, {M, K}), W = input("W", bf16, {G, N, K}), ends = input("ends", i32, {G});
    Tensor Y = output("Y", f32, {M, N});
    auto [block] = grid({sm_count()}, 128);

    Value across = ceil_div(N, bn);
    Var next = var(i32, block);  // this block's next tile, counted from the start of the current group
    for (Value g : serial(G)) {
      Value begin = ends(g - 1), rows = ends(g) - begin;  // ends(-1) is out of range, so it is 0
      // The views end with the group, so a tile that hangs over touches no row of the next.
      Tensor x_rows = X.slice(span(begin, rows), all), y_rows = Y.slice(span(begin, rows), all);
      Value tiles = ceil_div(rows, bm) * across;
      for (Value t : serial(next, tiles, sm_count())) {
        Value row = t / across * bm, column = t % across * bn;
        Tile x = alloc_shared(bf16, {bm, bk}), w = alloc_shared(bf16, {bn, bk}), y = fragment(f32, {bm, bn});
        clear(y);
        for (Value k : pipelined(ceil_div(K, bk), 3)) {
          copy(x_rows.at(row, k * bk), x);
          copy(W.at(g, column, k * bk), w);
          gemm(x, w, y, {.transpose_b = true});
        }
        copy(y, y_rows.at(row, column));
        next += sm_count();
      }
      next -= tiles;
    }
  });
}
KILN_EXPORT(experts);

int main() {
  constexpr int groups = 4, m = 250, n = 80, k = 136;
  const example::Numbers ends{70, 70, 71, m};  // one group is empty, and one has a single row
  const example::Numbers x = example::random_numbers(m * k), w = example::random_numbers(groups * n * k);

  const Device device = example::choose_device();
  const Array y = device.array(f32, {m, n});
  const Function run = device.compile(experts());
  run(device.array_of(bf16, {m, k}, x), device.array_of(bf16, {groups, n, k}, w), device.array_of(i32, {groups}, ends),
      y);
  return example::check(y, [&](int i, int j) {
    const int group = static_cast<int>(std::ranges::upper_bound(ends, i) - ends.begin());
    return example::dot(x, i, w, group * n + j, k);
  });
}
