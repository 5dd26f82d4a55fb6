// Every identifier names a kernel, an argument and a tile, whatever CUDA, PTX, C or the prelude have taken.
#include <fstream>

#include "compiler/prelude/pieces.h"
#include "tests/support/host.h"
#include "tests/support/library.h"

namespace kiln::testing_host {
namespace {

// Y = 2 n. All but Y is called `name`.
Kernel all_called(const std::string& name) {
  return kernel(name, [&] {
    const Value n = scalar(name, i32);
    const Tensor y = output("Y", i32, {32});
    grid({1}, 32);
    const Tile tile = fragment(i32, {32}, {.name = name});
    fill(tile, named(name, n * 2));
    copy(tile, y.at(0));
  });
}

class Names : public ::testing::TestWithParam<std::string> {};

TEST_P(Names, CompileAndRun) {
  const Kernel traced = all_called(GetParam());
  const Array y = Device::emulator().array(i32, {32});
  y.device().compile(traced)(21, y);
  EXPECT_THAT(y.values(), ::testing::Each(42));

  const jit::Library library = jit::build_library(traced, {.name = "lib", .archs = {"sm_80"}});
  const runtime::TemporaryFolder folder;
  std::ofstream(folder.path() / "lib.h") << library.header;
  std::ofstream(folder.path() / "lib.c") << "#include <errno.h>\n#include <math.h>\n#include <stdio.h>\n"
                                         << library.source;
  for (const char* language : {"c", "c++"}) {
    const auto built = runtime::run_process({"cc", "-x", language, "-fsyntax-only", folder.path() / "lib.c"});
    EXPECT_TRUE(built.succeeded) << built.output;
  }
}

INSTANTIATE_TEST_SUITE_P(, Names,
                         ::testing::Values("cuda_add", "kiln_call", "mma_m16", "A7", "WARP_SZ", "function_name",
                                           "SIZE_MAX", "errno", "main", "_", "Choose", "class"));

TEST(NamesInBulk, ThePreludesAreFreeForArguments) {
  std::vector<std::string> names;
  for (const auto& [name, piece] : compiler::prelude_pieces().names) {
    if (name != "Y") names.emplace_back(name);
  }
  const Kernel traced = kernel("sum", [&] {
    const Tensor y = inout("Y", i32, {1});
    grid({1}, 32);
    for (const std::string& name : names) atomic_add(y(0), named(name, y(0) * 0 + 1));
  });
  EXPECT_FALSE(compile(traced, "sm_90a").cubin().empty());
  const Array y = Device::emulator().array(i32, {1});
  y.device().compile(traced)(y);
  EXPECT_THAT(y.values(), ElementsAre(names.size()));
}

}  // namespace
}  // namespace kiln::testing_host
