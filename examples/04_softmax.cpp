// Softmax along rows, reading each element once. It shows reductions, `select` and `assert_`.
#include "check.h"

using namespace kiln;

Kernel row_softmax(const Params& p) {
  const int rows = p.get("rows", 4), width = p.get("width", 1024);

  return kernel("row_softmax", [&] {
    Value M = dim("M"), N = dim("N");
    Tensor X = input("X", f32, {M, N}), Y = output("Y", f32, {M, N});
    auto [block] = grid({ceil_div(M, rows)}, 128);
    assert_(N <= width, "a row must fit the tile");

    Tile x = fragment(f32, {rows, width}), peak = fragment(f32, {rows}), total = fragment(f32, {rows});
    // Past the end of a row X reads as zero, which would count. Minus infinity does not.
    for (auto [i, j] : parallel(rows, width)) x(i, j) = select(j < N, X(block * rows + i, j), -infinity);
    reduce_max(x, peak, 1);
    for (auto [i, j] : parallel(rows, width)) x(i, j) = exp(x(i, j) - peak(i));
    reduce_sum(x, total, 1);
    for (auto [i, j] : parallel(rows, width)) x(i, j) /= total(i);
    copy(x, Y.at(block * rows, 0));
  });
}
KILN_EXPORT(row_softmax);

int main() {
  constexpr int m = 10, n = 1000;
  const example::Numbers x = example::random_numbers(m * n, 32, 0.125);
  example::Numbers totals(m);
  for (int at = 0; at < m * n; ++at) totals[at / n] += std::exp(x[at]);

  const Device device = example::choose_device();
  const Array y = device.array(f32, {m, n});
  device.compile(row_softmax({}))(device.array_of(f32, {m, n}, x), y);
  return example::check(y, [&](int i, int j) { return std::exp(x[i * n + j]) / totals[i]; }, 1e-7);
}
