// Kernels for the tests of the Python package.
#include <kiln/language.h>

namespace {

using namespace kiln;

// Y = X * factor + bias, as f32.
Kernel widen(const Params& p) {
  const DType type = p.get("in", f32);
  const double bias = p.get("bias", 0.0);
  return kernel("widen", [&] {
    const Value m = dim("M"), n = dim("N");
    const Tensor x = input("X", type, {m, n});
    const Value factor = scalar("factor", i32);
    const Tensor y = output("Y", f32, {m, n});
    auto [row, part] = grid({m, ceil_div(n, 32)}, 32);
    for (const Value j : parallel(32)) y(row, part * 32 + j) = cast(f32, x(row, part * 32 + j)) * factor + bias;
  });
}
KILN_EXPORT(widen);

// Its outputs stand before a scalar, and their extents are computed.
Kernel spread() {
  return kernel("spread", [] {
    const Value n = dim("N");
    const Tensor x = input("x", f32, {2 * n});
    const Tensor counts = output("counts", i32, {ceil_div(n, 2)});
    const Value repeats = scalar("repeats", i32);
    const Tensor halves = output("halves", f32, {n, repeats});
    auto [row, column] = grid({n, repeats}, 32);
    halves(row, column) = x(2 * row);
    counts(row / 2) = 4;
  });
}
KILN_EXPORT(spread);

// Each block takes a ticket, so Y ends as the numbers below N in some order.
Kernel tickets() {
  return kernel("tickets", [] {
    const Value n = dim("N");
    const Tensor y = output("Y", i32, {n});
    const Tensor next = workspace("next", i32, {1}, {.zeroed = true});
    auto [block] = grid({n}, 32);
    y(block) = atomic_add(next(0), 1);
  });
}
KILN_EXPORT(tickets);

}  // namespace
