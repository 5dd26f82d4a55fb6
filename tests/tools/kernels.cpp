// Small kernels with each kind of argument, for the tests of kilnc.
#include <kiln/language.h>

using namespace kiln;

// Y = X.
Kernel same(const Params& p) {
  const DType type = p.get("type", f32);
  return kernel("same", [&] {
    Value L = dim("L"), M = dim("M"), N = dim("N");
    Tensor X = input("X", type, {L, M, N}), Y = output("Y", type, {L, M, N});
    auto [layer] = grid({L}, 32);
    Tile tile = fragment(type, {8, 8});
    copy(X.at(layer, 0, 0), tile);
    copy(tile, Y.at(layer, 0, 0));
  });
}
KILN_EXPORT(same);

// The first 32 of Y become start, start + step, ..., and the tally counts the calls.
Kernel ramp() {
  return kernel("ramp", [&] {
    Value N = dim("N"), start = scalar("start", f32), step = scalar("step", i32);
    Tensor Y = output("Y", f32, {N}), tally = inout("tally", i64, {1});
    grid({1}, 32);
    assert_(step != 0, "the step is zero");
    for (Value i : parallel(32)) Y(i) = start + cast(f32, i) * step;
    tally(0) = tally(0) + 1;
  });
}
KILN_EXPORT(ramp);

// Y is X, widened, plus an entry of the table.
Kernel unpack() {
  return kernel("unpack", [&] {
    Value N = dim("N");
    Tensor X = input("X", u4, {N});
    auto offsets = table("offsets", i32, {2});
    Tensor Y = output("Y", i32, {N});
    grid({1}, 32);
    for (Value i : parallel(32)) Y(i) = cast(i32, X(i)) + offsets(i % 2);
  });
}
KILN_EXPORT(unpack);

// Y = 2 X, but wrongly for an odd block.
Kernel twice(const Params& p) {
  const int block = p.get("block", 64);
  return kernel("twice", [&] {
    Value N = dim("N");
    Tensor X = input("X", f32, {N}), Y = output("Y", f32, {N});
    auto [b] = grid({ceil_div(N, block)}, 32);
    Tile x = alloc_shared(f32, {block});
    copy(X.at(b * block), x);
    for (Value i : parallel(block)) Y(b * block + i) = x(i) * (block % 2 ? 3 : 2);
  });
}
KILN_EXPORT(twice);
