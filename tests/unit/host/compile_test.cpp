// Compiling without a device, and the caches behind it.
#include <fstream>

#include "compiler/jit/compilation.h"
#include "compiler/jit/kernel_file.h"
#include "tests/support/host.h"
#include "tests/support/library.h"

namespace kiln::testing_host {
namespace {

namespace fs = std::filesystem;

class Compile : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runtime::has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
    jit::clear_memory_cache();
  }

  ScopedCache cache_;
};

TEST_F(Compile, ShowsItsWork) {
  std::vector<std::string> passes;
  const Compiled compiled = compile(
      product(), "sm_80",
      {.line_info = true, .after_pass = [&](std::string_view pass, std::string_view) { passes.emplace_back(pass); }});
  EXPECT_GT(passes.size(), 3);
  EXPECT_THAT(compiled.source(), HasSubstr(compiled.entry()));
  EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr(".target sm_80"), HasSubstr("mma.sync"), HasSubstr("host.h")));
  EXPECT_THAT(compiled.cubin(), ::testing::StartsWith("\177ELF"));
  EXPECT_THAT(compiled.log(), HasSubstr("Used " + std::to_string(compiled.resources().registers) + " registers"));
  EXPECT_EQ(compiled.resources().threads, 128);
}

TEST_F(Compile, ATargetThatNvrtcLacksGetsOnlyPtx) {
  const Compiled compiled = compile(product(), "sm_199");
  EXPECT_THAT(compiled.ptx(), HasSubstr(".target sm_90\n"));
  EXPECT_THAT(compiled.log(), HasSubstr("lacks sm_199"));
  EXPECT_THAT(error_of([&] { compiled.cubin(); }), HasSubstr("cannot make a cubin for sm_199"));
}

TEST_F(Compile, PreciseForbidsFusing) {
  EXPECT_THAT(compile(scale_rows({{"bias", 3.0}}), "sm_75").ptx(), HasSubstr("fma."));
  EXPECT_THAT(compile(scale_rows({{"bias", 3.0}}), "sm_75", {.precise = true}).ptx(),
              ::testing::Not(HasSubstr("fma.")));
}

TEST_F(Compile, ADiskHitWritesNothingAndDamageIsRepaired) {
  const Compiled cold = compile(scale_rows(), "sm_80");
  EXPECT_EQ(&compile(scale_rows(), "sm_80").cubin(), &cold.cubin()) << "from memory";
  ASSERT_EQ(cache_.entries().size(), 2);

  // A rewritten entry would be a new file, without this second link.
  const runtime::TemporaryFolder links;
  for (const fs::path& entry : cache_.entries()) fs::create_hard_link(entry, links.path() / entry.filename());
  const auto expect_same_with_links = [&](std::uintmax_t count) {
    jit::clear_memory_cache();
    const Compiled again = compile(scale_rows(), "sm_80");
    EXPECT_EQ(again.cubin(), cold.cubin());
    EXPECT_EQ(again.report(), cold.report());
    for (const fs::path& entry : cache_.entries()) EXPECT_EQ(fs::hard_link_count(entry), count);
  };
  expect_same_with_links(2);
  for (const fs::path& entry : cache_.entries()) fs::resize_file(entry, 100);
  expect_same_with_links(1);
}

TEST_F(Compile, WhateverAffectsTheCodeIsInTheKey) {
  compile(scale_rows(), "sm_80");
  compile(scale_rows({{"rows", 8}}), "sm_80");
  compile(scale_rows(), "sm_86");
  compile(scale_rows(), "sm_80", {.precise = true});
  compile(scale_rows(), "sm_80", {.line_info = true});
  compile(scale_rows(), "sm_80", {.operands = {{.name = "X", .alignment = 4}}});
  compile(scale_rows(), "sm_89", {.cache = false});
  EXPECT_EQ(cache_.entries().size(), 6);
}

TEST_F(Compile, ALibraryIsTheSameEachTime) {
  const auto build = [] {
    return jit::build_library(scale_rows(), {.archs = {"sm_90a"}, .compile = {.cache = false}});
  };
  const jit::Library library = build();
  EXPECT_TRUE(library.source == build().source);
  EXPECT_THAT(library.header,
              AllOf(HasSubstr("machine code for sm_90a, and PTX of sm_90"), HasSubstr("X: f32 (M, N) on the GPU, read"),
                    HasSubstr("const void* X, const int64_t* X_strides")));
  EXPECT_THAT(error_of([] { jit::build_library(scale_rows(), {"a-b", {"sm_80"}}); }),
              HasSubstr("'a-b' cannot name a library"));
}

TEST(KernelFile, LoadsCppAndMlir) {
  const runtime::TemporaryFolder folder;
  const fs::path source = folder.path() / "two kernels.cpp", stored = folder.path() / "stored.mlir";
  std::ofstream(source) << R"(#include <kiln/language.h>
using namespace kiln;
Kernel ones(const Params& p) {
  const int value = p.get("value", 1);
  return kernel("ones", [&] { Tensor y = output("Y", i32, {dim("N")}); auto [i] = grid({y.extent(0)}, 32); y(i) = value; });
}
Kernel twos() { return ones({{"value", 2}}); }
KILN_EXPORT(twos);
KILN_EXPORT(ones);
)";
  const jit::KernelFile file(source);
  EXPECT_THAT(file.names(), ElementsAre("ones", "twos"));
  EXPECT_THAT(error_of([&] { file.resolve(""); }), HasSubstr("name one of ones, twos"));
  EXPECT_THAT(error_of([&] { file.resolve("two"); }), HasSubstr("did you mean 'twos'?"));
  std::ofstream(stored) << file.kernel("ones", {{"value", 7}}).mlir();

  const Array y = Device::reference().array(i32, {2});
  y.device().compile(jit::KernelFile(stored).kernel("", {}))(y);
  EXPECT_THAT(y.values(), ElementsAre(7, 7));
  EXPECT_THAT(error_of([&] { jit::KernelFile(stored).kernel("", {{"value", 1}}); }),
              HasSubstr("'value' is never read"));
}

}  // namespace
}  // namespace kiln::testing_host
