// f16 queries against an e4m3 cache.
#include <kiln/language.h>

using namespace kiln;

Kernel fp8_kv(const Params& p) {
  const int rows = p.get("rows", 16);
  return kernel("fp8_kv", [&] {
    Value S = dim("S");
    Tensor Q = input("Q", f16, {rows, 128}), K = input("K", e4m3, {S, 128}), V = input("V", e4m3, {S, 128}),
           O = output("O", f16, {rows, 128});
    grid({1}, 128);
    Tile q = alloc_shared(f16, {rows, 128}), k = alloc_shared(e4m3, {64, 128}), v = alloc_shared(e4m3, {64, 128});
    Tile s = fragment(f32, {rows, 64}), w = fragment(f16, {rows, 64}), o = fragment(f32, {rows, 128});
    copy(Q.at(0, 0), q);
    clear(o);
    for (Value t : pipelined(ceil_div(S, 64), 3)) {
      copy(K.at(t * 64, 0), k);
      copy(V.at(t * 64, 0), v);
      clear(s);
      gemm(q, k, s, {.transpose_b = true});
      copy(s, w);
      gemm(w, v, o);
    }
    copy(o, O.at(0, 0));
  });
}
KILN_EXPORT(fp8_kv);
