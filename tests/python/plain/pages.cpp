// Copies into slices of a tile, one for each page.
#include <kiln/language.h>

using namespace kiln;

Kernel paged(const Params& p) {
  const int pieces = p.get("pieces", 4), page = pieces ? 64 / pieces : 64;
  return kernel("paged", [&] {
    Value P = dim("P"), W = dim("W");
    Tensor Q = input("Q", f16, {64, 128}), K = input("K", f16, {P, page, 128}), pages = input("pages", i32, {W});
    Tensor S = output("S", f32, {64, 64});
    grid({1}, 128);
    Tile q = alloc_shared(f16, {64, 128}), k = alloc_shared(f16, {64, 128}), s = fragment(f32, {64, 64});
    copy(Q.at(0, 0), q);
    clear(s);
    for (Value t : pipelined(W * page / 64, 3)) {
      if (pieces == 0) copy(K.at(pages(t), 0, 0), k);
      for (int n = 0; n < pieces; ++n) copy(K.at(pages(t * pieces + n), 0, 0), k.slice(span(n * page, page), all));
      gemm(q, k, s, {.transpose_b = true});
    }
    copy(s, S.at(0, 0));
  });
}
KILN_EXPORT(paged);
