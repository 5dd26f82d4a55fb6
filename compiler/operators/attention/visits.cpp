// Finds the tiles of keys that a user's mask leaves something of.
#include "attention/kernels.h"
#include "attention/place.h"

namespace kiln::ops {

Kernel survey_kernel(const Params& p, const Hooks& hooks) {
  constexpr int most_blocks = 32, some_shown = 1, some_hidden = 2;
  return kernel("attention_survey", [&] {
    Place place(p);
    const Value batches = dim("batches"), heads = dim("heads"), room = dim("room"), across = min(room, most_blocks);
    const Tensor visits = output("visits", i32, {batches, heads, place.query_tiles(), room});
    const TracedHook mask(hooks[1]);
    const auto [x, y, z] = grid({across, place.query_tiles(), heads * batches}, 256);
    place.enter(y, z % heads, z / heads);

    const Tensor list = visits.slice(z / heads, z % heads, y, all);
    const int rows = mask.count(Takes::head) > 0 ? place.rows : place.tokens;
    if_(x == 0, [&] { list(0) = place.key_tiles; });
    for (Value t : serial(x, place.key_tiles, across)) {
      const Value tile = place.first_tile + t, first = place.first_key(tile);
      const Tile found = fragment(i32, {rows, place.keys}), in_column = fragment(i32, {place.keys}),
                 state = fragment(i32, {1});
      for (const auto& [i, j] : parallel(rows, place.keys)) {
        const Value shows = select(mask(place.offer(i, first + j)), some_shown, some_hidden);
        found(i, j) = select(place.token(i) < place.queries, shows, 0);
      }
      const auto either = [](Value a, Value b) { return a | b; };
      reduce(found, in_column, 0, 0, either);
      for (Value j : parallel(place.keys))
        in_column(j) = select(first + j >= 0 && first + j < place.length, in_column(j), 0);
      reduce(in_column, state, 0, 0, either);
      list(1 + t) = select(state(0) & some_shown, 2 * tile + state(0) / some_hidden, -1);
    }
  });
}

Kernel shorten_kernel(const Params& /*p*/) {
  constexpr int chunk = 256;
  return kernel("attention_shorten", [&] {
    const Value lists = dim("lists");
    const Tensor visits = inout("visits", i32, {lists, dim("room")});
    const auto [x] = grid({lists}, 32);
    Var count = var("count", i32, 0);
    const Value length = visits(x, 0);
    for (Value first : serial(0, length, chunk)) {
      const Tile visit = fragment(i32, {chunk}), stays = fragment(i32, {chunk}), place = fragment(i32, {chunk}),
                 added = fragment(i32, {1});
      copy(visits.at(x, 1 + first), visit);
      for (Value j : parallel(chunk)) stays(j) = first + j < length && visit(j) >= 0;
      cumsum(stays, place, 0);
      reduce_sum(stays, added, 0);
      const Value before = count;
      for (Value j : parallel(chunk)) visits(x, select(stays(j), before + place(j), -1)) = visit(j);
      count += added(0);
    }
    visits(x, 0) = count;
  });
}

}  // namespace kiln::ops
