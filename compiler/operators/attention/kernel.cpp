// Attention in one pass over the keys: two chained gemms around a running softmax.
#include <limits>
#include <numbers>
#include <optional>

#include "attention/kernels.h"
#include "attention/place.h"
#include "attention/results.h"

namespace kiln::ops {
namespace {

// The running softmax of a tile's rows, and the weighted sums of their values.
struct Softmax {
  Softmax(int rows, int width, Units units)
      : rows(rows),
        width(width),
        units(units),
        o(fragment(f32, {rows, width}, {.name = "o"})),
        peak(fragment(f32, {rows}, {.name = "peak"})),
        total(fragment(f32, {rows}, {.name = "total"})) {
    clear(o);
    clear(total);
    fill(peak, std::numeric_limits<float>::lowest());  // finite, so that a query which sees no key makes no NaN
  }

  // The scores are yet to be multiplied by `factor`, which is positive and so keeps their order and their mask.
  void add(const Tile& score, Value factor, DType type, const Tile& values) const {
    const int keys = score.extent(1);
    const Tile part = fragment(f32, {rows}, {.name = "part"}), decay = fragment(f32, {rows}, {.name = "decay"});
    const Tile weight = fragment(type, {rows, keys}, {.name = "weight"});
    reduce_max(score, part, 1);
    for (Value i : parallel(rows)) {
      const Value next = max(peak(i), part(i) * factor);
      decay(i) = units.power(peak(i) - next);
      peak(i) = next;
    }
    for (const auto& [i, j] : parallel(rows, keys)) score(i, j) = units.power(score(i, j) * factor - peak(i));
    reduce_sum(score, part, 1);
    for (Value i : parallel(rows)) total(i) = total(i) * decay(i) + part(i);
    for (const auto& [i, j] : parallel(rows, width)) o(i, j) *= decay(i);
    copy(score, weight);
    gemm(weight, values, o);
  }

  int rows, width;
  Units units;
  Tile o, peak, total;
};

// Writes a tile with one number, or one line, for each of the block's rows.
void store(const Place& place, const Tile& from, const Tensor& whole) {
  const Tensor to = place.own_rows(whole);
  if (from.rank() == 1) {
    for (Value i : parallel(place.rows)) to(place.head(i), place.first_token + place.token(i)) = from(i);
    return;
  }
  for (const auto& [i, j] : parallel(place.rows, from.extent(1)))
    to(place.head(i), place.first_token + place.token(i), j) = from(i, j);
}

}  // namespace

Kernel attention_kernel(const Params& p, const Hooks& hooks) {
  const int bd = p.get("block_d", 64), be = p.get("block_e", bd);  // features of Q and K, and of V
  const bool shares_keys = p.get("shares_keys", false), split = p.get("split", false);
  const bool capped = p.get("capped", false), has_bias = p.get("has_bias", false);
  const Units units = {p.get("natural", false)};

  return kernel("attention", [&] {
    Place place(p);
    const int bm = place.rows, bn = place.keys;
    const Value E = dim("E");
    const Tensor V = shares_keys ? place.k : input("v", place.k.dtype(), place.like_keys(E));
    const Tensor bias =
        has_bias ? input("bias", p.get("bias", f32), {place.B, place.H, place.M, V.extent(2)}) : Tensor();
    const Tensor visits =
        hooks[1] ? input("visits", i32, {place.batches(), place.head_tiles(), place.query_tiles(), dim("room")})
                 : Tensor();
    const Value scale = scalar("scale", f32), cap = scalar("soft_cap", f32);
    const Value S = split ? dim("S") : cast(i32, 1), least_trips = split ? scalar("least_trips", i32) : Value();
    const auto of_parts = [&](const char* name, std::vector<Value> more) {
      more.insert(more.begin(), {S, place.batches(), place.H, place.M});
      return split ? output(name, f32, more) : Tensor();
    };
    const Tensor sums = of_parts("sums", {E}), peaks = of_parts("peaks", {}), totals = of_parts("totals", {});
    const auto results = split ? std::nullopt : std::optional(Results(p, units, place.like_queries(), E));
    const TracedHook change(hooks[0]), mask(hooks[1]);

    const auto [turn, y, z] =
        grid({place.query_tiles(), place.head_tiles(), place.batches() * S}, p.get("threads", 128));
    const Value batch = split ? z % place.batches() : z, part = split ? z / place.batches() : cast(i32, 0);
    const Value x = mask && !place.ragged ? place.query_tiles() - 1 - turn : turn;  // the longest first
    place.enter(x, y, batch);
    const Value count = mask ? Value(visits(batch, y, x, 0)) : place.key_tiles;
    const Value share = split ? max(ceil_div(count, S), least_trips) : count, begin = part * share;

    const Tile q = alloc_shared(place.q.dtype(), {bm, bd}, {.name = "q_tile"});
    place.load_queries(q);
    const Softmax softmax(bm, be, units);
    for (Value t : pipelined(split ? min(share, count - begin) : count, p.get("stages", 2))) {
      const Value visit = mask ? Value(visits(batch, y, x, 1 + begin + t)) : Value();
      const Place::Keys keys = place.find_keys(mask ? max(visit, 0) / 2 : place.first_tile + begin + t);
      const Value first = keys.first;
      const Tile k = alloc_shared(V.dtype(), {bn, bd}, {.name = "k_tile"});
      const Tile v = shares_keys ? k.slice(all, span(0, be)) : alloc_shared(V.dtype(), {bn, be}, {.name = "v_tile"});
      place.load_keys(place.k, keys, k, /*clean=*/shares_keys);
      if (!shares_keys) place.load_keys(V, keys, v, /*clean=*/true);

      const Tile score = fragment(f32, {bm, bn}, {.name = "score"});
      clear(score);
      gemm(q, k, score, {.transpose_b = true});
      const Value factor = capped ? cap : scale;
      const auto changed = [&](Value i, Value j) {
        Value s = score(i, j);
        if (capped) s = fast_tanh(s * (scale / cap));
        if (units.natural) s = s * factor;
        if (has_bias) s = s + bias(batch, place.head(i), place.first_token + place.token(i), first + j);
        if (!change) return s;
        Offer offer = place.offer(i, first + j);
        offer.values.push_back(s);
        return cast(f32, change(offer));
      };
      for (const auto& [i, j] : parallel(bm, bn))
        score(i, j) = select(place.may_see(i, first + j), changed(i, j), -infinity);
      if (mask) {
        if_(visit & 1, [&] {
          for (const auto& [i, j] : parallel(bm, bn))
            score(i, j) = select(mask(place.offer(i, first + j)), score(i, j), -infinity);
        });
      }
      softmax.add(score, units.natural ? Value(1) : factor * std::numbers::log2e, q.dtype(), v);
    }

    if (split) {
      store(place, softmax.o, sums.slice(part, all, all, all, all));
      store(place, softmax.peak, peaks.slice(part, all, all, all));
      return store(place, softmax.total, totals.slice(part, all, all, all));
    }
    const Tile factor = fragment(f32, {bm}, {.name = "factor"}), lse = fragment(f32, {bm}, {.name = "lse_tile"});
    for (Value i : parallel(bm)) {
      const Results::Row row = results->finish(softmax.peak(i), softmax.total(i), place.head(i));
      factor(i) = row.factor;
      if (results->has_lse) lse(i) = row.lse;
    }
    for (const auto& [i, j] : parallel(bm, be)) softmax.o(i, j) *= factor(i);
    store(place, softmax.o, results->out);
    if (results->has_lse) store(place, lse, results->lse);
  });
}

}  // namespace kiln::ops
