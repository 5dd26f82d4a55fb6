// The results of attention, and the kernel that makes them from the parts of split keys.
#include "attention/results.h"

#include <limits>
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

// Each block has one row, and each thread loads its feature of several parts at once.
Kernel merge_kernel(const Params& p) {
  const int parts = p.get("parts", 8), width = p.get("width", 128);
  return kernel("attention_merge", [&] {
    const Units units = {p.get("natural", false)};
    const bool ragged = p.get("ragged", false);
    const Value S = dim("S"), B = dim("B"), H = dim("H"), M = dim("M"), E = dim("E");
    const Tensor sums = input("sums", f32, {S, B, H, M, E});
    const Tensor peaks = input("peaks", f32, {S, B, H, M}), totals = input("totals", f32, {S, B, H, M});
    const Tensor starts = ragged ? input("q_starts", i32, {dim("ends")}) : Tensor();
    const Results results(p, units, {B, H, M}, E);
    const auto [token, head, batch] = grid({M, H, B}, 128);

    if_(ragged ? token >= starts(0) && token < starts(starts.extent(0) - 1) : Value(true), [&] {
      for (Value j : parallel(width)) {
        Var top = var("top", f32, std::numeric_limits<float>::lowest()), all = var("total", f32, 0);
        Var weighted = var("sum", f32, 0);
        for (Value first : serial(0, S, parts)) {
          struct Part {
            Value peak, total, sum;
          };
          std::vector<Part> loaded;
          Value next = top;
          for (int n = 0; n < parts; ++n) {
            const Value part = first + n, weight = totals(part, batch, head, token);
            loaded.push_back({select(weight == 0, -infinity, peaks(part, batch, head, token)), weight,
                              sums(part, batch, head, token, j)});
            next = max(next, loaded.back().peak);
          }
          all *= units.power(top - next);
          weighted *= units.power(top - next);
          for (const Part& part : loaded) {
            all += part.total * units.power(part.peak - next);
            weighted += part.sum * units.power(part.peak - next);
          }
          top = next;
        }
        const Results::Row row = results.finish(top, all, head);
        results.out(batch, head, token, j) = weighted * row.factor;
        if (results.has_lse) if_(j == 0, [&] { results.lse(batch, head, token) = row.lse; });
      }
    });
  });
}

}  // namespace kiln::ops
