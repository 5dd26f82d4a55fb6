// Softmax and RMS normalisation. Each reads a row to find a statistic, and then writes it scaled by that.
#include <limits>
#include <optional>

#include "rowwise/kernels.h"
#include "rowwise/rows.h"

namespace kiln::ops {

Kernel softmax_kernel(const Params& p) {
  return kernel("softmax", [&] {
    const Rows rows(p, /*weighted=*/false);
    Tile peak = rows.new_statistic("peak"), total = rows.new_statistic("total"), part = rows.new_statistic("part");
    fill(peak, std::numeric_limits<float>::lowest());  // finite, so that a line of minus infinity makes no NaN
    clear(total);
    // Each element counts as often as its weight says.
    const auto add = [&](Tile x, const std::optional<Tile>& weight) {
      reduce_max(x, part, 1);
      for (Value i : rows.each_line()) {
        Value next = max(peak(i), part(i));
        total(i) *= exp(peak(i) - next);
        peak(i) = next;
      }
      Tile power = fragment(f32, x.shape(), {.name = "power"});
      for (const auto& [i, j] : parallel(x.extent(0), x.extent(1))) {
        const Value own = exp(x(i, j) - peak(i));
        power(i, j) = weight ? own * (*weight)(i, j) : own;
      }
      reduce_sum(power, total, 1, {.accumulate = true});
    };
    rows.read(-infinity, [&](Tile x) { add(x, std::nullopt); }, add);

    Tile top = rows.merged(reduce_max, peak);
    for (Value i : rows.each_line()) total(i) *= exp(peak(i) - top(i));
    Tile sum = rows.merged(reduce_sum, total);
    if (rows.keep(top, sum)) return;
    for (Value i : rows.each_line()) part(i) = 1 / sum(i);
    rows.write([&](Value x, Value i, const auto&) { return exp(x - top(i)) * part(i); });
  });
}

Kernel rms_norm_kernel(const Params& p) {
  return kernel("rms_norm", [&] {
    const Rows rows(p, /*weighted=*/true);
    Tile total = rows.new_statistic("total"), factor = rows.new_statistic("factor");
    Value eps = scalar("eps", f32);
    clear(total);
    const auto add = [&](Tile terms) { reduce_sum(terms, total, 1, {.accumulate = true}); };
    const auto add_squares = [&](Tile x) {
      Tile square = fragment(f32, x.shape(), {.name = "square"});
      for (const auto& [i, j] : parallel(x.extent(0), x.extent(1))) square(i, j) = x(i, j) * x(i, j);
      add(square);
    };
    rows.read(0, add_squares, [&](Tile sums, Tile) { add(sums); });

    Tile sum = rows.merged(reduce_sum, total);
    if (rows.keep(sum, sum)) return;
    for (Value i : rows.each_line()) factor(i) = rsqrt(sum(i) / rows.length() + eps);
    rows.write([&](Value x, Value i, const auto& weight) { return x * factor(i) * weight(); });
  });
}

Kernel shift_kernel(const Params& p) {
  constexpr int width = 256;
  return kernel("shift_weight", [&] {
    const Value shifts = dim("shifts"), room = dim("room");
    const Tensor weight = input("weight", p.get("weight", f32), {dim("N")});
    const Tensor shifted = output("shifted", weight.dtype(), {shifts, room});
    const auto [x, shift] = grid({ceil_div(room, width), shifts}, width);
    for (Value j : parallel(width)) shifted(shift, x * width + j) = weight(x * width + j + shift);
  });
}

}  // namespace kiln::ops
