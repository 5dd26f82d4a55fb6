// The one definition that serves both programs.
#include "scale.h"

using namespace kiln;

Kernel scale(const Params& params) {
  const int factor = params.get("factor", 1);
  return kernel("scale", [&] {
    Value N = dim("N");
    Tensor X = input("X", f32, {N}), Y = output("Y", f32, {N});
    auto [b] = grid({ceil_div(N, block)}, block);
    for (Value i : parallel(block)) Y(b * block + i) = X(b * block + i) * factor;
  });
}
KILN_EXPORT(scale);
