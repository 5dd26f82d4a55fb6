// A gather of rows whose indices are in a tensor (0), a fragment (1) or a shared tile (2).
#include <kiln/language.h>

using namespace kiln;

Kernel gather(const Params& p) {
  const int index = p.get("index", 1);
  return kernel("gather", [&] {
    Value T = dim("T"), K = dim("K");
    Tensor X = input("X", f16, {T, K}), W = input("W", f16, {128, K}), rows = input("rows", i32, {128}),
           Y = output("Y", f16, {128, 128});
    grid({1}, 256);
    Tile x = alloc_shared(f16, {128, 64}), w = alloc_shared(f16, {128, 64}), y = fragment(f32, {128, 128});
    Tile row = index == 2 ? alloc_shared(i32, {128}) : fragment(i32, {128});
    if (index) copy(rows.at(0), row);
    clear(y);
    for (Value k : pipelined(ceil_div(K, 64), 4)) {
      for (auto [i, j] : parallel(128, 64)) x(i, j) = X(index ? Value(row(i)) : Value(rows(i)), k * 64 + j);
      copy(W.at(0, k * 64), w);
      gemm(x, w, y, {.transpose_b = true});
    }
    copy(y, Y.at(0, 0));
  });
}
KILN_EXPORT(gather);
