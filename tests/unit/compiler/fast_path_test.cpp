// What must stay on the fast path, read from the report and the PTX.
#include <gmock/gmock.h>

#include "compiler/jit/compilation.h"
#include "tests/accept/programs/attention.cpp"  // NOLINT(bugprone-suspicious-include)
#include "tests/accept/programs/grouped.cpp"    // NOLINT(bugprone-suspicious-include)
#include "tests/accept/programs/matmul.cpp"     // NOLINT(bugprone-suspicious-include)
#include "tests/accept/programs/quantized.cpp"  // NOLINT(bugprone-suspicious-include)

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const runtime::Report& report_of(const Compiled& compiled) { return compiled.compilation().program().report; }

std::vector<std::string> texts(const std::vector<runtime::Note>& notes) {
  std::vector<std::string> all;
  for (const runtime::Note& note : notes) all.push_back(note.text);
  return all;
}

std::vector<std::string> instructions(const Compiled& compiled) { return texts(report_of(compiled).instructions); }

const runtime::TileReport& tile_named(const Compiled& compiled, const std::string& name) {
  const auto& tiles = report_of(compiled).tiles;
  return tiles.at(std::ranges::find(tiles, name, &runtime::TileReport::name) - tiles.begin());
}

// No spills, and no wgmma that ptxas had to serialise.
void expect_clean(const Compiled& compiled) {
  EXPECT_EQ(compiled.resources().spill_store_bytes, 0);
  EXPECT_EQ(compiled.resources().stack_bytes, 0);
  EXPECT_THAT(compiled.log(), Not(HasSubstr("C75")));
}

void expect_in_registers(const Compiled& compiled) {
  EXPECT_THAT(texts(report_of(compiled).remarks), Each(Not(HasSubstr("shared memory"))));
  expect_clean(compiled);
}

void expect_hopper_pipeline(const Compiled& compiled) {
  const auto& schedule = report_of(compiled).schedule;
  const auto step = [](const char* role, const char* kind) {
    return AllOf(Field(&runtime::ScheduleStep::role, role), Field(&runtime::ScheduleStep::kind, kind));
  };
  EXPECT_THAT(schedule, AllOf(Contains(step("producer", "load")), Contains(step("consumer", "gemm"))));
  EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr("cp.async.bulk.tensor"), HasSubstr("wgmma.mma_async")));
  EXPECT_THAT(compiled.ptx(), Not(HasSubstr("mma.sync.aligned.m16")));
  expect_clean(compiled);
}

class FastPath : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, FastPath, testing::Values("sm_75", "sm_80", "sm_90a"),
                         [](const auto& arch) { return arch.param; });

TEST_P(FastPath, EveryTranspositionIsFreeOfBankConflicts) {
  for (const int transposes : {0, 1, 2, 3}) {
    const Params params{{"out", f16}, {"transpose_a", transposes % 2 == 1}, {"transpose_b", transposes / 2 == 1}};
    const Compiled compiled = compile(matmul(params), GetParam());
    EXPECT_THAT(report_of(compiled).bank_conflicts, IsEmpty()) << transposes;
    EXPECT_THAT(texts(report_of(compiled).remarks), IsEmpty());
    EXPECT_THAT(instructions(compiled), Contains(HasSubstr(GetParam() == "sm_90a" ? "wgmma" : "ldmatrix")));
    EXPECT_EQ(tile_named(compiled, "a").swizzle_bytes, 128);
    EXPECT_EQ(tile_named(compiled, "b").swizzle_bytes, 128);
  }
}

TEST_P(FastPath, ASoftmaxSumsAcrossThreadsOnce) {
  EXPECT_THAT(compile(attention({}), GetParam()).source(), HasSubstr("total_shares"));
}

TEST_P(FastPath, APlainGemmGetsItsTargetsPipeline) {
  const bool hopper = GetParam() == "sm_90a";
  const Params params{
      {"out", f16}, {"threads", 256}, {"block_n", hopper ? 256 : 128}, {"block_k", hopper ? 64 : 32}, {"stages", 4}};
  const Compiled compiled = compile(matmul(params), GetParam());
  expect_clean(compiled);
  if (GetParam() == "sm_75") {
    EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr("mma.sync.aligned.m16n8k8"), HasSubstr("ldmatrix")));
    EXPECT_THAT(instructions(compiled), Contains(HasSubstr("16-byte loads of A")));
    return;
  }
  EXPECT_EQ(tile_named(compiled, "a").stages, 4);
  if (!hopper) {
    EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr("mma.sync.aligned.m16n8k16"), HasSubstr("cp.async.cg")));
    return;
  }
  expect_hopper_pipeline(compiled);
  EXPECT_TRUE(compiled.compilation().program().persistent);
  EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr("m64n256k16"), HasSubstr("multicast::cluster"), HasSubstr("stmatrix"),
                                    HasSubstr("cp.async.bulk.tensor.2d.global.shared")));
}

TEST_P(FastPath, SoftmaxOnAccumulatorsStaysInRegistersAndShuffles) {
  const Compiled compiled = compile(attention({{"causal", true}}), GetParam());
  expect_in_registers(compiled);
  EXPECT_THAT(compiled.ptx(), AllOf(HasSubstr("shfl.sync.bfly"), HasSubstr("ex2.approx")));
  for (const runtime::TileReport& tile : report_of(compiled).tiles) {
    if (tile.shared) EXPECT_THAT(tile.name, Not(ContainsRegex("score|weight|peak|total|part|decay")));
  }
  if (GetParam() == "sm_90a") expect_hopper_pipeline(compiled);
}

TEST_P(FastPath, WeightsAreExpandedInRegisters) {
  const Compiled compiled = compile(int4_weights(), GetParam());
  expect_in_registers(compiled);
  EXPECT_FALSE(tile_named(compiled, "w").shared);
  if (GetParam() == "sm_90a") expect_hopper_pipeline(compiled);
}

TEST_P(FastPath, RowsAreNormalisedInOnePass) {
  const Compiled compiled = compile(norm_quantize({}), GetParam());
  expect_in_registers(compiled);
  EXPECT_THAT(instructions(compiled), Contains(HasSubstr("16-byte loads of X")).Times(1));
}

TEST_P(FastPath, ParallelLoopsAreCoalescedAndSixteenBytesWide) {
  for (const DType type : {i8, f16, f32, f64}) {
    const Kernel twice = kernel("twice", [&] {
      const Value m = dim("M"), n = dim("N");
      const Tensor x = input("X", type, {m, n}), y = output("Y", type, {m, n});
      auto [bx, by] = grid({ceil_div(n, 128), ceil_div(m, 128)}, 512);
      const Tile held = fragment(type, {128, 128}, {.name = "held"});
      for (auto [i, j] : parallel(128, 128)) held(i, j) = x(by * 128 + i, bx * 128 + j) * 2;
      for (auto [i, j] : parallel(128, 128)) y(by * 128 + i, bx * 128 + j) = held(i, j);
    });
    for (const int axis : {0, 1}) {
      const Compiled compiled = compile(twice, GetParam(), {.operands = {{"X", axis}, {"Y", axis}}});
      EXPECT_THAT(instructions(compiled),
                  AllOf(Contains(HasSubstr("16-byte loads of X")), Contains(HasSubstr("16-byte stores of Y"))));
      // Eight lanes or more take runs that follow each other.
      const runtime::ReportDigit lanes = tile_named(compiled, "held").lane.front();
      EXPECT_EQ(lanes.axis, axis);
      EXPECT_EQ(lanes.stride * bit_width(type), 128);
      EXPECT_GE(lanes.extent, 8);
      if (type != f16 || axis != 1) continue;
      EXPECT_THAT(compiled.ptx(), AllOf(ContainsRegex("ld\\.global[a-zA-Z0-9_.:]*\\.v4\\.[bu]32"),
                                        ContainsRegex("st\\.global[a-zA-Z0-9_.:]*\\.v4\\.[bu]32")));
      EXPECT_THAT(compiled.ptx(), Not(ContainsRegex("(ld|st)\\.global[a-z.]*\\.[bu]16")));
    }
  }
}

TEST(Hopper, ThePersistentLoopOfAnAuthorKeepsThePipeline) {
  const Compiled compiled = compile(split_rows(), "sm_90a");
  expect_hopper_pipeline(compiled);
  EXPECT_THAT(instructions(compiled), AllOf(Contains(HasSubstr("A to a: TMA")), Contains(HasSubstr("B to b: TMA")),
                                            Contains(HasSubstr("then TMA"))));
}

TEST(Hopper, AnAccumulatorMayStartFromData) {
  const Kernel added = kernel("added", [] {
    const Value K = dim("K");
    const Tensor A = input("A", f16, {128, K}), B = input("B", f16, {K, 128}), C = inout("C", f32, {128, 128});
    grid({1}, 256);
    const Tile a = alloc_shared(f16, {128, 64}), b = alloc_shared(f16, {64, 128}), c = fragment(f32, {128, 128});
    copy(C.at(0, 0), c);
    for (const Value k : pipelined(ceil_div(K, 64), 4)) {
      copy(A.at(0, k * 64), a);
      copy(B.at(k * 64, 0), b);
      gemm(a, b, c);
    }
    copy(c, C.at(0, 0));
  });
  expect_hopper_pipeline(compile(added, "sm_90a"));
}

TEST(Hopper, AttentionIsCleanWithoutRotationAndWithThreeWarpgroups) {
  expect_clean(compile(attention({{"stages", 1}}), "sm_90a"));
  expect_hopper_pipeline(compile(attention({{"block_m", 192}, {"block_n", 128}, {"threads", 384}}), "sm_90a"));
}

TEST(Hopper, ViewsWithRunTimeBoundsKeepThePipeline) {
  const Compiled compiled = compile(split_depth(), "sm_90a");
  expect_hopper_pipeline(compiled);
  EXPECT_THAT(instructions(compiled), AllOf(Contains(HasSubstr("A to a: TMA")), Contains(HasSubstr("B to b: TMA"))));
}

}  // namespace
}  // namespace kiln::test
