// A transpose from shared memory to a tensor (0), or from a fragment to a shared tile (1) or a fragment (2).
#include <kiln/language.h>

using namespace kiln;

Kernel flip(const Params& p) {
  const int form = p.get("form", 0);
  return kernel("flip", [&] {
    Value M = dim("M"), N = dim("N");
    Tensor X = input("X", f16, {M, N}), Y = output("Y", f16, {N, M});
    auto [bx, by] = grid({ceil_div(N, 64), ceil_div(M, 64)}, 128);
    Tile x = form ? fragment(f16, {64, 64}) : alloc_shared(f16, {64, 64}),
         y = form == 2 ? fragment(f16, {64, 64}) : alloc_shared(f16, {64, 64});
    copy(X.at(by * 64, bx * 64), x);
    for (auto [j, i] : parallel(64, 64)) {
      if (form)
        y(j, i) = x(i, j);
      else
        Y(bx * 64 + j, by * 64 + i) = x(i, j);
    }
    if (form) copy(y, Y.at(bx * 64, by * 64));
  });
}
KILN_EXPORT(flip);
