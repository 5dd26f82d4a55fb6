// The model's own kernels, and its hook. Sequence b has lengths(b) tokens, and a step takes the last T / B of each.
#include <kiln/ops.h>

#include <limits>
#include <tuple>

using namespace kiln;

Value swiglu(Value gate, Value up) { return gate * sigmoid(gate) * up; }
KILN_EXPORT_HOOK(swiglu);

// Finds what all layers need of each token: its row of the embedding, its slot in the cache and its rotations.
Kernel embed(const Params& p) {
  const int chunk = 512, half = p.get("head_size", 128) / 2, page = p.get("page", 64);
  return kernel("embed", [&] {
    Value B = dim("B"), W = dim("W"), T = dim("T"), V = dim("V"), E = dim("E");
    Tensor tokens = input("tokens", i32, {B, W * page}), lengths = input("lengths", i32, {B});
    Tensor pages = input("pages", i32, {B, W}), frequencies = input("frequencies", f32, {half});
    Tensor table = input("table", p.get("type", bf16), {V, E});
    Tensor X = output("X", f32, {T, E}), slots = output("slots", i32, {T}), turns = output("turns", f32, {T, 2, half});
    auto [part, t] = grid({ceil_div(E, chunk) + 1, T}, 128);
    Value each = T / B, b = t / each, position = lengths(b) - each + t % each, token = tokens(b, position);
    for (Value i : parallel(chunk)) X(t, part * chunk + i) = table(token, part * chunk + i);
    if_(part * chunk >= E, [&] {
      slots(t) = pages(b, position / page) * page + position % page;
      for (Value j : parallel(half)) {
        Value angle = cast(f32, position) * frequencies(j);
        turns(t, 0, j) = cos(angle);
        turns(t, 1, j) = sin(angle);
      }
    });
  });
}
KILN_EXPORT(embed);

// Turns queries and keys by their position, and puts keys and values into the cache.
Kernel rotate(const Params& p) {
  const DType type = p.get("type", bf16);
  const int d = p.get("head_size", 128), half = d / 2, heads = max(512 / d, 1);
  return kernel("rotate", [&] {
    Value T = dim("T"), H = dim("H"), G = dim("G"), S = dim("S");
    Tensor slots = input("slots", i32, {T}), turns = input("turns", f32, {T, 2, half});
    Tensor X = input("X", type, {T, H + 2 * G, d}), Q = output("Q", type, {T, H, d});
    Tensor K = inout("K", type, {S, G, d}), V = inout("V", type, {S, G, d});
    auto [part, t] = grid({ceil_div(H + 2 * G, heads), T}, 128);
    Value slot = slots(t);
    for (auto [i, j] : parallel(heads, half)) {
      Value h = part * heads + i, x = X(t, h, j), y = X(t, h, j + half), c = turns(t, 0, j), s = turns(t, 1, j);
      for (const auto& [at, plain, turned] : {std::tuple(j, x, x * c - y * s), {j + half, y, y * c + x * s}}) {
        // Two of the three are out of range, and so write nothing.
        Q(t, h, at) = turned;
        K(slot, h - H, at) = turned;
        V(slot, h - H - G, at) = plain;
      }
    }
  });
}
KILN_EXPORT(rotate);

// Appends each sequence's likeliest token. Blocks share a row, and the last to arrive leaves `tally` at zero again.
Kernel choose() {
  const int chunk = 4096;
  return kernel("choose", [&] {
    Value B = dim("B"), L = dim("L"), V = dim("V"), parts = ceil_div(V, chunk);
    Tensor logits = input("logits", f32, {B, V}), tally = inout("tally", u64, {B, 2});
    Tensor tokens = inout("tokens", i32, {B, L}), lengths = inout("lengths", i32, {B});
    auto [part, b] = grid({parts, B}, 256);
    // A key's high half is ordered as its logit, and its low half prefers the first of equals.
    Tile keys = fragment(u64, {chunk}), best = fragment(u64, {1});
    for (Value i : parallel(chunk)) {
      Value token = part * chunk + i, bits = bitcast(i32, logits(b, token));
      Value rank = cast(u32, bits ^ (bits >> 31 | std::numeric_limits<int>::min()));
      keys(i) = select(token < V, cast(u64, rank) << 32 | cast(u64, V - token), 0);
    }
    reduce_max(keys, best, 0);
    atomic_max(tally(b, 0), best(0));
    if_(cast(i32, atomic_add(tally(b, 1), 1)) == parts - 1, [&] {
      Value length = lengths(b);
      tokens(b, length) = V - cast(i32, tally(b, 0));
      lengths(b) = length + 1;
      for (const int i : {0, 1}) tally(b, i) = 0;
    });
  });
}
KILN_EXPORT(choose);
