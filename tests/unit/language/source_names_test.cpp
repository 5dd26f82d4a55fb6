// Names that come from the author's declarations.
#include "compiler/frontend/source_names.h"

#include <fstream>
#include <regex>

#include "runtime/support/system.h"
#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

// The name declared where `@` stands in `text`.
std::string name_in(const std::string& text) {
  const std::string before = text.substr(0, text.find('@'));
  const runtime::TemporaryFolder folder;
  const std::string path = folder.path() / "kernel.cpp";
  std::ofstream(path, std::ios::binary) << text;
  frontend::SourceNames names;
  const auto line = std::ranges::count(before, '\n') + 1;
  return std::string(names.declared_at(path, line, before.size() - before.rfind('\n'), {"Tile", "auto"}));
}

TEST(SourceNames, ADeclarationMaySpanLines) {
  EXPECT_EQ(name_in("f();\nTile a = f(@x, {1, 2}),\n     b = g();"), "a");
  EXPECT_EQ(name_in("f();\nTile a = f(x, {1, 2}),\n     b = g(@);"), "b");
  EXPECT_EQ(name_in("{\n  const kiln::Tile\n    a =\n      f(x,\n        @y);\n}"), "a");
  EXPECT_EQ(name_in("auto a = f(@);"), "a");
}

TEST(SourceNames, OnlyCodeCounts) {
  EXPECT_EQ(name_in("// Sums,\nTile a = f(),  // first; (or, c = \n  /* d = 1, */ b = g(@);"), "b");
  EXPECT_EQ(name_in("#pragma once\nTile a = f(\"; \\\" //\", ',', 1'024), b = g(@);"), "b");
  EXPECT_EQ(name_in("\xEF\xBB\xBFTile\ta = f(),\r\n\tb = g(@);\r\n"), "b");
  EXPECT_EQ(name_in("Tile a = f(@)  // first\r;"), "a");
  EXPECT_EQ(name_in("/* never closed\nTile a = f(@);"), "");
  EXPECT_EQ(name_in("Tile a = f(@\"never closed\\"), "");
}

TEST(SourceNames, OtherStatementsDeclareNothing) {
  EXPECT_EQ(name_in("Tile a = f();\ng(@);"), "");
  EXPECT_EQ(name_in("Tile a = f(); g(@);"), "");
  EXPECT_EQ(name_in("Tiles a = f(@);"), "");
  EXPECT_EQ(name_in("auto [a, b] = f(@);"), "");
  EXPECT_EQ(name_in("auto make = [&] { return f(@); };"), "");
  EXPECT_EQ(name_in("Tile a = f([&] {\n  g(@);\n});"), "");
}

TEST(SourceNames, EachStandsForTheEndOfItsInitialiser) {
  const std::string text = small_kernel([](Tensor X, Tensor Y) {
                             Tile first = fragment(i32, {8}),  //
                                 second = fragment(i32, {8});
                             auto third = fragment(i32, {8});
                             Value total = X(0) * X(1) +  //
                                           X(2) * X(3);
                             for (const Tile& tile : {first, second, third}) fill(tile, total);
                             Y(0) = total;
                           }).mlir();
  for (const std::string name : {"first", "second", "third"}) EXPECT_THAT(text, testing::HasSubstr('"' + name + '"'));
  const std::regex total("\"total\"");
  EXPECT_EQ(std::distance(std::sregex_iterator(text.begin(), text.end(), total), {}), 1) << text;
}

}  // namespace
