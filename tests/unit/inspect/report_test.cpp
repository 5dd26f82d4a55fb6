// The renderers, on a program made by hand so that every answer is known.
#include <gmock/gmock.h>

#include <fstream>

#include "compiler/inspect/facts.h"
#include "compiler/inspect/pictures.h"
#include "runtime/support/system.h"

namespace kiln::inspect {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// The accumulator of mma.m16n8k8, for two warps.
runtime::TileReport accumulator() {
  return {.name = "c",
          .shape = {32, 8},
          .reg = {{2, 1, 1}, {2, 0, 8}},
          .lane = {{4, 1, 2}, {8, 0, 1}},
          .warp = {{2, 0, 16}}};
}

runtime::TileReport ring() {
  return {.name = "a",
          .type = f16,
          .shape = {16, 64},
          .shared = true,
          .offset = 1024,
          .bytes = 2048,
          .stages = 3,
          .unit_axis = 1,
          .line_bytes = 128,
          .swizzle_bytes = 128};
}

/// A program in which `text` stands wherever an author's words can.
runtime::Program program_with(const std::string& text, const std::string& file) {
  const SourceLine where{file, 2};
  runtime::Program program{.arch = "sm_80", .lines = {{}, where}, .threads = 64};
  program.source = "// comment\n" + text + "\n" + runtime::prelude_opening + runtime::prelude_closing + text + "\n";
  program.signature.name = text;
  program.signature.threads = 64;
  program.report = {.instructions = {{where, text}},
                    .remarks = {{where, text}},
                    .tiles = {accumulator(), ring()},
                    .schedule = {{"producer", 1, "load", {where, text}}},
                    .bank_conflicts = {{where, text, 4}}};
  for (runtime::TileReport& tile : program.report.tiles) tile.name = text;
  return program;
}

/// The labels inside the boxes of the last figure.
std::vector<std::string> labels(const std::string& html) {
  constexpr std::string_view mark = "class=\"in\">";
  std::vector<std::string> found;
  for (std::size_t at = html.rfind("<svg"); (at = html.find(mark, at)) != std::string::npos;) {
    at += mark.size();
    found.push_back(html.substr(at, html.find('<', at) - at));
  }
  return found;
}

TEST(Occupancy, EachLimit) {
  const auto limit = [](const char* arch, int threads, int shared_kib, int registers) {
    const Occupancy found = occupancy(arch, {threads, shared_kib * 1024, registers});
    return std::to_string(found.blocks) + " by " + found.limit;
  };
  EXPECT_EQ(limit("sm_80", 128, 41, 32), "3 by shared memory");  // four would fit, but for the driver's KiB
  EXPECT_EQ(limit("sm_75", 128, 32, 32), "2 by shared memory");
  EXPECT_EQ(limit("sm_80", 128, 0, 129), "3 by registers");
  EXPECT_EQ(limit("sm_86", 1024, 0, 16), "1 by threads");
  EXPECT_EQ(limit("sm_90a", 32, 0, 16), "32 by block slots");
  EXPECT_EQ(limit("sm_90a", 384, 200, 168), "1 by shared memory and registers");
}

TEST(TextReport, HasEveryPart) {
  const runtime::Program program = program_with("words", "/folder/k.cpp");
  const std::string report = text_report({program, {64, 7168, 40, 8, 12}, "ptxas info: fine\nptxas (C7510) slow\n"});
  EXPECT_THAT(report, ContainsRegex("Registers +40 a thread\n +Spills +8 bytes stored, 12 bytes loaded"));
  EXPECT_THAT(report, HasSubstr("Remarks\n  k.cpp:2  words\n"));
  EXPECT_THAT(report, HasSubstr("k.cpp:2  4-way in words"));
  EXPECT_THAT(report, ContainsRegex("1024 \\.\\. +7168  words  f16 16x64  3 stages of 2 KiB"));
  EXPECT_THAT(report, HasSubstr("lanes: 4 along axis 1 by 2, 8 along axis 0"));
  EXPECT_THAT(report, HasSubstr("producer  k.cpp:2  load    words"));
  EXPECT_THAT(report, HasSubstr("C7510"));
  EXPECT_THAT(report, Not(HasSubstr("fine")));
}

TEST(Pictures, AnAccumulatorIsDrawnAsThePtxManualHasIt) {
  const std::vector<std::string> cells = labels(layout_figures(accumulator()));
  ASSERT_EQ(cells.size(), 16u * 8);
  for (int lane = 0; lane < 32; ++lane) {
    for (int reg = 0; reg < 4; ++reg) {
      const int row = lane / 4 + reg / 2 * 8, column = lane % 4 * 2 + reg % 2;
      EXPECT_EQ(cells[row * 8 + column], std::to_string(lane) + ":" + std::to_string(reg));
    }
  }
}

TEST(Pictures, ASwizzleIsDrawnAsBanks) {
  const std::vector<std::string> cells = labels(layout_figures(ring()));
  ASSERT_EQ(cells.size(), 16u * 8);
  for (int cell = 0; cell < 16 * 8; ++cell) EXPECT_EQ(cells[cell], std::to_string((cell % 8 ^ cell / 8 % 8) * 4));
}

TEST(Page, TheAuthorsWordsStayText) {
  const std::string words = "<blink a=\"{}\">&";
  const runtime::TemporaryFolder folder;
  const std::string file = folder.path() / words;
  std::ofstream(file) << "first\r\n" << words;
  const runtime::Program program = program_with(words, file);
  const std::string log = "warning " + words, page = html_report({program, {64, 7168, 40}, log});
  EXPECT_THAT(page, Not(HasSubstr("<blink")));
  EXPECT_THAT(page, HasSubstr("<div data-number=\"1\">first</div>"));
  const std::string escaped = "data-place=\"f0-2\">&lt;blink a=&quot;{}&quot;&gt;&amp;</div>";
  EXPECT_THAT(page, HasSubstr("id=\"f0-2\" " + escaped));
  EXPECT_THAT(page, HasSubstr("data-number=\"2\" " + escaped));
  EXPECT_THAT(page, Not(ContainsRegex("src=|href=\"[^#]|url\\(")));
}

TEST(Page, AFileThatIsGoneLeavesItsLinks) {
  const runtime::Program program = program_with("words", "/absent/k.cpp");
  EXPECT_THAT(html_report({program, {64, 7168, 40}}), HasSubstr("id=\"f0-2\" data-place=\"f0-2\">(this line cannot"));
}

}  // namespace
}  // namespace kiln::inspect
