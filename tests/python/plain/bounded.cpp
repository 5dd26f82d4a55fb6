// Pages that a sequence's length cuts off.
#include <kiln/language.h>

using namespace kiln;

Kernel page(const Params& p) {
  const bool bounded = p.get("bounded", true);
  return kernel("page", [&] {
    Value P = dim("P"), W = dim("W"), len = scalar("len", i32);
    Tensor A = input("A", f16, {64, 64}), V = input("V", f16, {P, 64, 8, 128}), pages = input("pages", i32, {W}),
           O = output("O", f16, {8, 64, 128});
    auto [g] = grid({8}, 128);
    Tile a = alloc_shared(f16, {64, 64}), v = alloc_shared(f16, {64, 128}), o = fragment(f32, {64, 128});
    copy(A.at(0, 0), a);
    clear(o);
    for (Value t : pipelined(W, 3)) {
      copy((bounded ? V.slice(pages(t), span(0, len - t * 64), g, all) : V.slice(pages(t), all, g, all)).at(0, 0), v);
      gemm(a, v, o);
    }
    copy(o, O.at(g, 0, 0));
  });
}
KILN_EXPORT(page);
