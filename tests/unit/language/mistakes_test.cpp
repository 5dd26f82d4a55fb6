// Each mistake that tracing refuses: its message and its line. Compilers disagree on the line of a macro that spans
// several, so each case keeps to one.
#include <optional>

#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

Tile zeros(DType type, const std::vector<int>& shape, bool shared = false) {
  Tile tile = shared ? alloc_shared(type, shape) : fragment(type, shape);
  clear(tile);
  return tile;
}

Tile square(DType type = f16) { return zeros(type, {16, 16}); }

// clang-format off
TEST(Mistakes, Handles) {
  EXPECT_REFUSED("changes at run time in a Var", Value a = 0; for (Value k : serial(4)) a = a + k);
  EXPECT_REFUSED("a Value declared outside", Value a = 0; for (Value k : serial(4)) a = k);
  EXPECT_REFUSED("a Value declared outside", Value a = 0; if_(X(0) > 0, [&] { a += 1; }));
  EXPECT_REFUSED("a Tile declared outside", Tile t = square(); if_(X(0) > 0, [&] { t = square(); }));
  EXPECT_REFUSED("a Tensor declared outside", for (Value k : serial(4)) X = X.slice(span(k, 2)));
  EXPECT_REFUSED("a Window declared outside", Window w = X.at(0); for (Value k : serial(4)) w = X.at(k));
  EXPECT_REFUSED("a Var without a type", Var v; for (Value k : serial(4)) v = k);
  EXPECT_REFUSED("this Value holds nothing", Y(0) = Value());
  EXPECT_REFUSED("this Tile holds nothing", clear(Tile()));
  EXPECT_REFUSED("used after the loop", std::vector<Value> v; for (Value k : serial(4)) v.push_back(k); Y(0) = v[0]);
  EXPECT_REFUSED("used after the loop", std::optional<Tile> t; if_(X(0), [&] { t.emplace(square()); }); clear(*t));
  EXPECT_REFUSED("belongs to another kernel", kernel("inner", [&] { Y(0) = 1; }));
  expect_error([] { sm_count(); }, "outside a kernel", __FILE__, __LINE__);
}

TEST(Mistakes, Control) {
  EXPECT_REFUSED("left before its end", for (Value k : serial(4)) { Y(k) = 1; break; });
  EXPECT_REFUSED("left before its end", for (Value k : parallel(X(3))) { Y(k) = 1; return; });
  EXPECT_REFUSED("left before its end", try { if_(X(0), [] { throw Error("caught"); }); } catch (Error&) { Y(0) = 1; });
  EXPECT_REFUSED("cannot be assigned inside it", Var v = var(i32, 0); for (Value i : parallel(4)) v += i);
  EXPECT_REFUSED("clear cannot be inside a parallel", Tile t = square(); for (Value i : parallel(4)) clear(t.slice(i, all)));
  EXPECT_REFUSED("parallel cannot be inside", for (Value i : parallel(4)) for (Value j : parallel(2)) Y(i) = j);
  EXPECT_REFUSED("step cannot be 0", for (Value k : serial(0, 4, 0)) Y(k) = 1);
  EXPECT_REFUSED("must be integers, but are f32", for (Value k : serial(1.5)) Y(k) = 1);
  EXPECT_REFUSED("cannot have -1 stages", for (Value k : pipelined(4, -1)) Y(k) = 1);
  EXPECT_REFUSED("only a parallel loop has a layout", for (Value k : serial(4).with_layout({})) Y(k) = 1);
  EXPECT_REFUSED("needs constant extents", for (Value k : parallel(X(4)).with_layout({})) Y(k) = 1);
  EXPECT_REFUSED("has 1 places for 2 values", print("{} %d", 1, 2));
}

TEST(Mistakes, Arithmetic) {
  EXPECT_REFUSED("the literal 256 does not fit u8", Y(0) = cast(u8, X(0)) + 256);
  EXPECT_REFUSED("the literal -1 does not fit u32", Y(0) = cast(u32, X(0)) > -1);
  EXPECT_REFUSED("the literal 100000 does not fit f16", Y(0) = cast(f16, X(0)) * 1e5);
  EXPECT_REFUSED("the literal 1e-12 does not fit f16", Y(0) = cast(f16, X(0)) + 1e-12);
  EXPECT_REFUSED("the literal 8 does not fit i4", fill(square(i4), 8));
  EXPECT_REFUSED("i32 and u32 have no common type", Y(0) = X(0) + cast(u32, X(1)));
  EXPECT_REFUSED("+ does not apply to booleans", Y(0) = (X(0) > 0) + (X(1) > 0));
  EXPECT_REFUSED("& does not apply to f64", Y(0) = Y(1) & 1);
  EXPECT_REFUSED("a shift needs integers", Y(0) = Y(1) << 1);
  EXPECT_REFUSED("i32 cannot be shifted by 32", Y(0) = X(1) << 32);
  EXPECT_REFUSED("divides by zero", Y(0) = X(1) % 0);
  EXPECT_REFUSED("this overflows i32", Y(0) = Value(1 << 20) * (1 << 20));
  EXPECT_REFUSED("types of one width, but got i32 and f16", Y(0) = bitcast(f16, X(0)));
  EXPECT_REFUSED("the factor 0 is not positive", Y(0) = multiple_of(X(0), 0));
  EXPECT_REFUSED("there is no value for {1}", Y(0) = inline_cuda(f32, "{0} + {1}", X(0)));
  EXPECT_REFUSED("99 is no DType", cast(static_cast<DType>(99), 1));
}

TEST(Mistakes, Declarations) {
  EXPECT_REFUSED("X is declared twice", scalar("X", i32));
  EXPECT_REFUSED("\"a b\" cannot be a name", scalar("a b", i32));
  EXPECT_REFUSED("cannot be a name", clear(fragment(f32, {1}, {.name = "*/"})));
  EXPECT_REFUSED("n is declared inside a loop", for (Value k : serial(2)) Y(k) = scalar("n", i32));
  EXPECT_REFUSED("a dim is i32 or i64, not u8", dim("N", u8));
  EXPECT_REFUSED("no argument's shape determines the dim 'N'", workspace("W", f32, {dim("N")}));
  EXPECT_REFUSED("the host cannot compute extent 1 of Z", output("Z", f32, {1, X(0)}));
  EXPECT_REFUSED("Z has the negative extent -1", output("Z", f32, {-1}));
  EXPECT_REFUSED("an extent must be an integer, but is f32", output("Z", f32, {1.5}));
  EXPECT_REFUSED("at most 8 axes, but this has 9", output("Z", f32, std::vector<int>(9, 1)));
  EXPECT_REFUSED("tables take more than", table("T", i64, {4096}));
  EXPECT_REFUSED("must be positive constants", table("T", i64, {0}));
  EXPECT_REFUSED("already has a grid", grid({1}, 32));
  EXPECT_REFUSED("an address is i64 or u64, not i32", tensor_at(X(0), f32, {1}, {1}));
  EXPECT_REFUSED("has 1 extents but 2 strides", tensor_at(0, f32, {1}, {1, 1}));
  EXPECT_REFUSED("an axis along which it is packed", Y(0) = tensor_at(0, i4, {1}, {X(1)})(0));
  expect_error([] { kernel("k", [] {}); }, "this kernel has no grid", __FILE__, __LINE__);
  expect_error([] { kernel("k", [] { grid({1}, 48); }); }, "cannot have 48 threads", __FILE__, __LINE__);
}

TEST(Mistakes, Memory) {
  EXPECT_REFUSED("X is read-only", X(0) = 1);
  EXPECT_REFUSED("X is read-only", copy(zeros(i32, {2}), X.slice(span(1, 4)).at(0)));
  EXPECT_REFUSED("T is read-only", atomic_add(table("T", i32, {1})(0), 1));
  EXPECT_REFUSED("X has 1 axis, but is given 2", Y(0) = X(0, 0));
  EXPECT_REFUSED("an index must be an integer, but is f64", Y(0) = X(Y(1)));
  EXPECT_REFUSED("there is no axis 1", X.extent(1));
  EXPECT_REFUSED("span must be a constant", square().slice(all, span(0, X(1))));
  EXPECT_REFUSED("a span of 17 does not fit an axis of 16", square().slice(all, span(0, 17)));
  EXPECT_REFUSED("there are no atomics on i8", atomic_add(zeros(i8, {1}, true)(0), 1));
  EXPECT_REFUSED("this is a fragment", atomic_add(square()(0, 0), 1));
}

TEST(Mistakes, Tiles) {
  EXPECT_REFUSED("a tile has 1 to 4 axes", fragment(f32, {}));
  EXPECT_REFUSED("cannot have the shape {4, 0}", fragment(f32, {4, 0}));
  EXPECT_REFUSED("more than 1048576 elements", alloc_shared(f32, {1 << 30, 1 << 30, 1 << 30}));
  EXPECT_REFUSED("more axes than its tensor", copy(X.at(0), square()));
  EXPECT_REFUSED("copy needs the shape {16, 16} for its destination", copy(square(), zeros(f32, {16})));
  EXPECT_REFUSED("reduce_sum needs the shape {16} for its result", reduce_sum(square(), square(), 0));
  EXPECT_REFUSED("has no axis 2", cumsum(square(), square(), 2));
  EXPECT_REFUSED("booleans cannot hold sums", cumsum(square(), square(boolean), 0));
  EXPECT_REFUSED("i4 cannot hold the places 0 to 15", reduce_argmax(square(), zeros(f32, {16}), zeros(i4, {16}), 0));
  EXPECT_REFUSED("does not hold each element once", fragment(f32, {64}, {.layout = FragmentLayout{{}, {{32, 0, 1}}}}));
  EXPECT_REFUSED("is for 32 threads", clear(fragment(f32, {32}, {.layout = FragmentLayout{{}, {{32, 0, 1}}}})));
  EXPECT_REFUSED("does not suit the tile", alloc_shared(f32, {8, 8}, {.layout = SharedLayout{1, 64, true}}));
}

TEST(Mistakes, Products) {
  EXPECT_REFUSED("needs tiles of two axes", gemm(zeros(f16, {16}), square(), square(f32)));
  EXPECT_REFUSED("c is in shared memory", gemm(square(), square(), zeros(f32, {16, 16}, true)));
  EXPECT_REFUSED("cannot sum f16 times f16 in i32", gemm(square(), square(), square(i32)));
  EXPECT_REFUSED("a is {16, 16}, b is {8, 16}", gemm(square(), zeros(f16, {16, 8}), square(), {.transpose_b = true}));
  EXPECT_REFUSED("cannot be split 2 by 0", gemm(square(), square(), square(), {.warps_m = 2}));
  EXPECT_REFUSED("but the block has 2", gemm(square(), square(), square(), {.warps_m = 2, .warps_n = 2}));
  EXPECT_REFUSED("no sparse form of i4", gemm_sp(zeros(i4, {16, 8}), square(i16), square(i4), square(i32)));
  EXPECT_REFUSED("metadata cannot be f16", gemm_sp(zeros(f16, {16, 8}), square(), square(), square()));
  EXPECT_REFUSED("describes 32 elements", gemm_sp(zeros(f16, {16, 8}), square(i32), square(), square()));
  EXPECT_REFUSED("the shape {16, 1} for meta", gemm_sp(zeros(f16, {16, 8}), square(i16), square(), square()));
}

TEST(Mistakes, Provable) {
  EXPECT_REFUSED("tile t is read before anything", Y(0) = fragment(f32, {1}, {.name = "t"})(0));
  EXPECT_REFUSED("gemm adds to c", Tile c = fragment(f32, {16, 16}); for (Value k : serial(X(1))) gemm(zeros(f16, {2, 16, 16}).slice(k, all, all), square(), c));
  EXPECT_REFUSED("read before anything", Tile t = fragment(f32, {1}); for (Value k : serial(X(1))) t(0) += k);
  EXPECT_REFUSED("the index reaches 16", Y(0) = square()(0, 16));
  EXPECT_REFUSED("the index reaches -1", Tile t = square(); for (Value i : parallel(8)) Y(i) = t(0, i - 1));
  EXPECT_REFUSED("the index reaches 18", Tile t = square(); for (Value k : serial(4)) Y(k) = t(k * 6, 0));
  EXPECT_REFUSED("the slice reaches 19", clear(square().slice(span(12, 8), all)));
  EXPECT_REFUSED("iteration (0) writes it", for (Value i : parallel(8)) Y(X(0)) += i);
  EXPECT_REFUSED("conflict over an element of Y", for (Value i : parallel(8)) Y(i / 2) = i);
  EXPECT_REFUSED("iteration (0) reads it", Value n = X(0); for (Value i : parallel(7)) Y(n + i) = Y(n + i + 1));
  EXPECT_REFUSED("conflict", Tile t = square(); for (auto [i, j] : parallel(16, 16)) t(i, j) = t(j, i));
}

void nest(Tensor Y, int depth) { if_(Y(0) > 0, [&] { depth > 1 ? nest(Y, depth - 1) : void(Y(1) = 1); }); }
constexpr int nest_line = __LINE__ - 1;

TEST(Mistakes, Limits) {
  EXPECT_NO_THROW(Kernel::from_mlir(small_kernel([](Tensor, Tensor Y) { nest(Y, 64); }).mlir()));
  expect_error([] { small_kernel([](Tensor, Tensor Y) { nest(Y, 65); }); }, "more than 64 deep", __FILE__, nest_line);
  EXPECT_REFUSED("more than 250000 operations", for (;;) Y(0) = X(0));
  EXPECT_REFUSED("each thread would have 4096 elements of this fragment, but the limit is 2048", clear(fragment(f32, {512, 512})));
  EXPECT_REFUSED("each thread would have 4096 iterations over a fragment", Tile t = zeros(f32, {512}); for (auto [i, j] : parallel(512, 512)) Y(i * 512 + j) = t(i));
  EXPECT_REFUSED("more than 1024 stages", for (Value k : pipelined(4, 1 << 30)) Y(k) = 0);
  EXPECT_REFUSED("more than 256 dims and arguments", for (int n = 0;; ++n) scalar("s" + std::to_string(n), i32));
  EXPECT_REFUSED("cannot compute", Value n = scalar("n", i32); for (int k = 0; k < 99; ++k) n += n; input("Z", f32, {n}));
}
// clang-format on

TEST(Mistakes, LookAlikesAreAccepted) {
  EXPECT_NO_THROW(small_kernel([](Tensor X, Tensor Y) {
    Tile t = zeros(f32, {8}), late = fragment(f32, {1});
    for (Value i : parallel(8)) if_(i < 7, [&] { Y(i) = t(i + 1); });
    for (Value i : parallel(8)) if_(i < X(7), [&] { Y(i) = t(i + 1); });
    for (Value i : parallel(8)) if_(i == 3, [&] { Y(0) = i; });
    for (Value i : parallel(8)) Y(select(i == 0, 0, 99)) = i;
    for (Value i : parallel(8))
      for (Value j : serial(i)) Y(i) += t(i - j - 1);
    for (Value k : serial(4)) {
      if_(k > 0, [&] { Y(k) = late(0); });
      late(0) = k;
    }
  }));
}

}  // namespace
