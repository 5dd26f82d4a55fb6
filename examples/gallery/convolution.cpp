// A convolution of stride 1 that keeps the image's size, with the channels last. It shows `reshape`: a box of pixels
// becomes the rows of a gemm. The zeros around the image are those that any tensor gives out of range.
#include <kiln/language.h>

using namespace kiln;

Kernel convolution(const Params& p) {
  const int size = p.get("size", 3), filters = p.get("filters", 256), tall = 4, wide = 32, depth = 64;

  return kernel("convolution", [&] {
    Value B = dim("B"), H = dim("H"), W = dim("W"), C = dim("C"), F = dim("F");
    Tensor X = input("X", f16, {B, H, W, C}), taps = input("taps", f16, {F, size * size, C}),
           Y = output("Y", f16, {B, H, W, F});
    Value across = ceil_div(W, wide), steps = ceil_div(C, depth);
    auto [bx, by, image] = grid({ceil_div(F, filters), ceil_div(H, tall) * across, B}, 256);

    Value top = by / across * tall, left = by % across * wide;
    Tile x = alloc_shared(f16, {tall, wide, depth}), w = alloc_shared(f16, {filters, depth});
    Tile y = fragment(f32, {tall * wide, filters});
    clear(y);
    for (Value k : pipelined(size * size * steps, 4)) {
      Value tap = k / steps, channel = k % steps * depth;
      copy(X.at(image, top + tap / size - size / 2, left + tap % size - size / 2, channel), x);
      copy(taps.slice(all, tap, all).at(bx * filters, channel), w);
      gemm(x.reshape({tall * wide, depth}), w, y, {.transpose_b = true});
    }
    for (auto [i, j] : parallel(tall * wide, filters))
      Y(image, top + i / wide, left + i % wide, bx * filters + j) = y(i, j);
  });
}
KILN_EXPORT(convolution);
