// A box of pixels as a gemm's rows: as it is (0), copied (1) or reshaped (2).
#include <kiln/language.h>

using namespace kiln;

Kernel box(const Params& p) {
  const int form = p.get("form", 0);
  return kernel("box", [&] {
    Value H = dim("H"), W = dim("W"), C = dim("C");
    Tensor X = input("X", f16, {H, W, C}), F = input("F", f16, {128, C}), Y = output("Y", f16, {128, 128});
    grid({1}, 256);
    Tile x = alloc_shared(f16, {4, 32, 64}), flat = alloc_shared(f16, {128, 64}), w = alloc_shared(f16, {128, 64});
    Tile y = fragment(f32, {128, 128});
    clear(y);
    for (Value k : pipelined(ceil_div(C, 64), 4)) {
      copy(X.at(-1, -1, k * 64), x);
      copy(F.at(0, k * 64), w);
      if (form == 1)
        for (auto [i, j] : parallel(128, 64)) flat(i, j) = x(i / 32, i % 32, j);
      gemm(form == 2 ? x.reshape({128, 64}) : form == 1 ? flat : x, w, y, {.transpose_b = true});
    }
    copy(y, Y.at(0, 0));
  });
}
KILN_EXPORT(box);
