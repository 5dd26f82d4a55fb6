// Decoding with latent attention: all heads share one cache, in pages of 64 keys whose first 512 features are also the
// values. It shows a tile that serves two gemms, and a kernel that needs all of shared memory.
#include "softmax.h"

using namespace gallery;

Kernel latent_attention() {
  constexpr int latent = 512, rotary = 64, heads = 64, page = 64;

  return kernel("latent_attention", [&] {
    Value B = dim("B"), H = dim("H"), P = dim("P"), W = dim("W");
    Tensor Q = input("Q", f16, {B, H, latent + rotary}), KV = input("KV", f16, {P, page, latent + rotary});
    Tensor pages = input("pages", i32, {B, W}), lengths = input("lengths", i32, {B}),
           O = output("O", f16, {B, H, latent});
    auto [block, b] = grid({ceil_div(H, heads), B}, 256);

    Value length = lengths(b);
    Tile q = alloc_shared(f16, {heads, latent + rotary}), kv = alloc_shared(f16, {page, latent + rotary});
    copy(Q.at(b, block * heads, 0), q);
    const Softmax softmax(heads, latent);
    for (Value t : pipelined(ceil_div(length, page), 2)) {
      copy(KV.slice(pages(b, t), span(0, length - t * page), all).at(0, 0), kv);
      Tile s = fragment(f32, {heads, page});
      clear(s);
      gemm(q, kv, s, {.transpose_b = true});
      for (auto [i, j] : parallel(heads, page))
        s(i, j) = select(t * page + j < length, s(i, j) * score_scale(latent + rotary), -infinity);
      softmax.add(s, kv.slice(all, span(0, latent)));
    }
    softmax.normalize();
    copy(softmax.sums, O.at(b, block * heads, 0));
  });
}
KILN_EXPORT(latent_attention);
