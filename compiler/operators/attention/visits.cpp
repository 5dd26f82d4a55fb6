// Finds the tiles of keys that a user's mask leaves something of.
#include <algorithm>

#include "attention/kernels.h"
#include "attention/place.h"

namespace kiln::ops {

Kernel visits_kernel(const Params& p, const Hooks& hooks) {
  constexpr int threads = 256, chunk_keys = 4096, some_shown = 1, some_hidden = 2;
  return kernel("attention_visits", [&] {
    Place place(p);
    const Value batches = dim("batches"), heads = dim("heads");
    const Tensor visits = output("visits", i32, {batches, heads, place.query_tiles(), dim("room")});
    const TracedHook mask(hooks[1]);
    const auto [x, y, z] = grid({place.query_tiles(), heads, batches}, threads);
    place.enter(x, y, z);

    const Tensor list = visits.slice(z, y, x, all);
    const int tiles = std::max(chunk_keys / place.keys, 1);
    const Value key_tiles = min(place.key_tiles, list.extent(0) - 1);
    Var count = var("count", i32, 0);
    for (Value first : serial(0, key_tiles, tiles)) {
      const auto key = [&](Value t, Value j) { return (place.first_tile + first + t) * place.keys + j; };
      const Tile found = fragment(i32, {tiles, place.keys}), state = fragment(i32, {tiles});
      const Tile shown = fragment(i32, {tiles}), places = fragment(i32, {tiles}), added = fragment(i32, {1});
      clear(found);
      for (Value head : serial(mask.count(Takes::head) > 0 ? place.pack : 1)) {
        for (Value token : serial(min(place.queries, place.tokens))) {
          for (const auto& [t, j] : parallel(tiles, place.keys)) {
            const Value shows = mask(place.offer(head * place.tokens + token, key(t, j)));
            found(t, j) |= select(shows, some_shown, some_hidden);
          }
        }
      }
      for (const auto& [t, j] : parallel(tiles, place.keys))
        found(t, j) = select(first + t < key_tiles && key(t, j) < place.length, found(t, j), 0);
      reduce(found, state, 1, 0, [](Value a, Value b) { return a | b; });
      for (Value t : parallel(tiles)) shown(t) = state(t) & some_shown;
      cumsum(shown, places, 0);
      reduce_sum(shown, added, 0);
      const Value before = count;
      for (Value t : parallel(tiles))
        if_(shown(t), [&] { list(before + places(t)) = 2 * (place.first_tile + first + t) + state(t) / some_hidden; });
      count += added(0);
    }
    list(0) = count;
  });
}

}  // namespace kiln::ops
