// Kernels that are stored as text and loaded again.
#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

// The statements begin at line 5.
std::string stored(const std::string& statements) {
  return "tile.kernel \"k\" version 1 {\n%one = arith.constant 1 : i32\n"
         "%x = tile.tensor input \"X\"[%one : i32] : !tile.tensor<1, i32>\n"
         "%b = tile.grid[%one] threads 32 : (i32) -> i32\n" +
         statements + "\n}\n";
}

void expect_refused(const std::string& text, const std::string& message, int line) {
  expect_error([&] { Kernel::from_mlir(text, "k.mlir"); }, message, "k.mlir", line);
}

TEST(Stored, EveryCodeOfEveryNarrowFloatSurvives) {
  for (const DType type : {e4m3, e5m2, e2m1, e8m0}) {
    const Kernel traced = kernel("codes", [&] {
      Tensor Y = output("Y", type, {1 << bit_width(type)});
      grid({1}, 32);
      for (int code = 0; code < 1 << bit_width(type); ++code)
        Y(code) = bitcast(type, cast(type == e2m1 ? u4 : u8, code));
    });
    const Kernel loaded = Kernel::from_mlir(traced.mlir());
    EXPECT_EQ(loaded.mlir(), traced.mlir());
    const Array y = Device::reference().array(type, {1 << bit_width(type)});
    Device::reference().compile(loaded)(y);
    const auto bytes = y.to_vector<std::uint8_t>();
    for (std::size_t at = 0; at < bytes.size(); ++at)
      EXPECT_EQ(bytes[at], type == e2m1 ? 0x10 + 0x22 * at : at) << dtype_name(type);
  }
}

TEST(Stored, TheFormatIsChecked) {
  EXPECT_EQ(Kernel::from_mlir(stored("")).name(), "k");
  expect_refused("", "not a stored kernel", 1);
  expect_refused("ML\xefR", "not a stored kernel", 1);
  expect_refused("// from the future\ntile.kernel \"k\" version 2 { tile.novelty }", "version 2 of the format", 1);
  expect_refused(stored("tile.nonsense"), "tile.nonsense", 5);
  expect_refused(stored("%i = arith.constant 1 : index"), "arith.constant with these types", 5);
  expect_refused(stored("%p = math.ctpop %one : i32"), "math.ctpop with these types", 5);
  expect_refused(stored("%p = arith.addi %b, %b {layout} : i32"), "the attribute layout", 5);
  expect_refused(stored("%n = tile.scalar \"n\" : i32"), "before the grid", 5);
  expect_refused(stored("scf.for %k = %one to %b step %b : i32 {}"), "step may not be positive", 5);
  expect_refused(stored("%p = arith.addi %i, %b : i32\ntile.parallel [4] {\n^bb0(%i: i32):\n} nonsense"),
                 "%i is used before it is defined", 5);
  expect_refused(stored("scf.for %k = %one to %b step %one : i32 {}\n%p = arith.addi %k, %b : i32"),
                 "%k is used before", 6);
  expect_refused(stored("") + "#a = [1]", "aliases", 7);
  expect_refused(stored("%p = arith.addi %b#2147483647, %b : i32"), "no op has this many results", 5);
  expect_refused(stored("%d = arith.constant dense<0> : tensor<9999999999xf32>"), "'dense' is not part", 5);
}

TEST(Stored, TheProgramIsChecked) {
  expect_refused(stored("tile.store %one, %x[%b] : i32, !tile.tensor<1, i32>, i32"), "X is read-only", 5);
}

TEST(Stored, DeepNestingIsRefusedBeforeItIsParsed) {
  for (const char* opening : {"scf.if %b {", "[", "loc(callsite(", "tuple<"}) {
    std::string text;
    while (text.size() < 1'000'000) text += opening;
    expect_refused(stored(text), "nested more than 64 deep", 5);
  }
}

}  // namespace
