// A tile that was meant to run along the positions, and runs along the heads.
#include <kiln/language.h>

using namespace kiln;

Kernel bshd() {
  return kernel("bshd", [] {
    Value B = dim("B"), S = dim("S");
    Tensor K = input("K", f16, {B, S, 8, 128}), O = output("O", f16, {B, 64, 128});
    auto [b] = grid({B}, 128);
    Tile k = alloc_shared(f16, {64, 128});
    copy(K.at(b, 64, 1, 0), k);
    copy(k, O.at(b, 0, 0));
  });
}
KILN_EXPORT(bshd);
