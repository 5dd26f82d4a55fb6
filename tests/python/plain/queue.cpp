// Blocks of unequal length, from the grid or from a queue.
#include <kiln/language.h>

using namespace kiln;

Kernel ragged(const Params& p) {
  const bool queue = p.get("queue", true);
  return kernel("ragged", [&] {
    Value B = dim("B"), S = dim("S");
    Tensor Q = input("Q", f16, {B, 128, 128}), K = input("K", f16, {B, S, 128}), lens = input("lens", i32, {B}),
           O = output("O", f16, {B, 128, 128});
    auto work = [&](Value b) {
      Tile q = alloc_shared(f16, {128, 128}), k = alloc_shared(f16, {128, 128}), o = fragment(f32, {128, 128});
      copy(Q.at(b, 0, 0), q);
      clear(o);
      for (Value t : pipelined(ceil_div(lens(b), 128), 3)) {
        copy(K.at(b, t * 128, 0), k);
        gemm(q, k, o, {.transpose_b = true});
      }
      copy(o, O.at(b, 0, 0));
    };
    auto [block] = grid({queue ? sm_count() : B}, 256);
    if (!queue) return work(block);
    Tensor taken = workspace("taken", i32, {}, {.zeroed = true});
    Var b = var(i32, block);
    while_([&] { return b < B; },
           [&] {
             work(b);
             b = sm_count() + atomic_add(taken(), 1);
           });
  });
}
KILN_EXPORT(ragged);
