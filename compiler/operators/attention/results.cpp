// The results of attention, and the kernel that makes them from the parts of split keys.
#include "attention/results.h"

#include <algorithm>
#include <numbers>

#include "attention/kernels.h"

namespace kiln::ops {

Value Units::power(Value difference) const { return exp2(natural ? difference * std::numbers::log2e : difference); }

Results::Results(const Params& p, Units units, std::vector<Value> rows, Value features)
    : has_lse(p.get("has_lse", false)), units_(units), has_sinks_(p.get("has_sinks", false)) {
  out = output("out", p.get("out", f16), {rows[0], rows[1], rows[2], features});
  if (has_lse) lse = output("lse", f32, rows);
  if (has_sinks_) sinks_ = input("sinks", f32, {rows[1]});
  v_scale_ = scalar("v_scale", f32);
}

Results::Row Results::finish(Value peak, Value total, Value head) const {
  const double unit = units_.natural ? 1 : std::numbers::ln2;
  Value factor = v_scale_;
  if (has_sinks_) {
    const Value sink = sinks_(head) * (1 / unit), top = max(peak, sink), kept = units_.power(peak - top);
    total = total * kept + units_.power(sink - top);
    factor = factor * kept;
    peak = top;
  }
  return {select(total == 0, 0, factor / total), peak * unit + log(total)};
}

// A block has some features of one row. Its lanes share the parts, so that each loads little and the code is short.
Kernel merge_kernel(const Params& p) {
  constexpr int warps = 4, run = 4;
  const int parts = p.get("parts", 8), lanes = std::min(parts, 16), across = 32 / lanes, width = warps * across * run;
  return kernel("attention_merge", [&] {
    const Units units = {p.get("natural", false)};
    const bool ragged = p.get("ragged", false);
    const Value S = dim("S"), B = dim("B"), H = dim("H"), M = dim("M"), E = dim("E");
    const Tensor sums = input("sums", f32, {S, B, H, M, E});
    const Tensor peaks = input("peaks", f32, {S, B, H, M}), totals = input("totals", f32, {S, B, H, M});
    const Tensor starts = ragged ? input("q_starts", i32, {dim("ends")}) : Tensor();
    const Results results(p, units, {B, H, M}, E);
    const auto [x, head, z] = grid({max(ceil_div(E, width), 1), H, B * M}, 32 * warps);
    const Value batch = z / M, token = z % M;

    if_(ragged ? token >= starts(0) && token < starts(starts.extent(0) - 1) : Value(true), [&] {
      const FragmentLayout layout = {.reg = {{run, 1, 1}, {parts / lanes, 0, lanes}},
                                     .lane = {{across, 1, run}, {lanes, 0, 1}},
                                     .warp = {{warps, 1, across * run}}};
      const Tile sum = fragment(f32, {parts, width}, {"sum", layout}), merged = fragment(f32, {width}, {"merged"});
      const Tile peak = fragment(f32, {parts}, {"peak"}), total = fragment(f32, {parts}, {"total"});
      const Tile top = fragment(f32, {1}, {"top"}), all_parts = fragment(f32, {1}, {"all_parts"});
      copy(sums.slice(all, batch, head, token, all).at(0, x * width), sum);
      for (Value n : parallel(parts)) {
        peak(n) = select(n < S, peaks(n, batch, head, token), -infinity);
        total(n) = totals(n, batch, head, token);
      }
      reduce_max(peak, top, 0);
      for (Value n : parallel(parts)) {
        peak(n) = units.power(peak(n) - top(0));
        total(n) *= peak(n);
      }
      for (const auto& [n, j] : parallel(parts, width)) sum(n, j) *= peak(n);
      reduce_sum(total, all_parts, 0);
      reduce_sum(sum, merged, 0);
      for (Value j : parallel(width)) {
        const Results::Row row = results.finish(top(0), all_parts(0), head);
        results.out(batch, head, token, x * width + j) = merged(j) * row.factor;
        if (results.has_lse) if_(x * width + j == 0, [&] { results.lse(batch, head, token) = row.lse; });
      }
    });
  });
}

}  // namespace kiln::ops
