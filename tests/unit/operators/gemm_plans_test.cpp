// What gemm refuses, which tiles it chooses and what they compile to. Nothing here runs a kernel.
#include <kiln/ops/gemm.h>
#include <kiln/ops/prepare.h>

#include <set>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

using ::testing::Not;

// A view of memory that is not there. Each has an address of its own.
TensorView unreal(DType type, const Sizes& extents) {
  static std::uintptr_t count = 0;
  return {reinterpret_cast<void*>(++count << 36), type, extents, Memory::host};
}

Device large(const std::string& arch) { return Device::emulator({.arch = arch, .sm_count = 132}); }

ops::Plan plan_for(std::int64_t m, std::int64_t n, std::int64_t k, ops::Action action = ops::Action::check,
                   const Device& device = large("sm_90a"), DType type = bf16, bool b_along_k = true) {
  ops::Plan plan;
  ops::gemm(unreal(type, {m, k}), b_along_k ? unreal(type, {n, k}).transposed() : unreal(type, {k, n}),
            unreal(type == i8 ? i32 : bf16, {m, n}), {.call = {.device = device, .action = action, .plan = &plan}});
  return plan;
}

std::string refusal(const TensorView& a, const TensorView& b, const TensorView& out,
                    ops::DenseGemmOptions options = {}) {
  options.call.action = ops::Action::check;
  return error_of([&] { ops::gemm(a, b, out, options); });
}

TEST(GemmRefuses, WrongTypesAndShapes) {
  const TensorView a = unreal(f16, {4, 8}), b = unreal(f16, {8, 6}), out = unreal(f32, {4, 6});
  EXPECT_EQ(refusal(a, b, out), "nothing was thrown");
  EXPECT_THAT(refusal(unreal(i32, {4, 8}), b, out), HasSubstr("'a' of gemm must be f16, bf16, f32, f64, e4m3"));
  EXPECT_THAT(refusal(a, unreal(bf16, {8, 6}), out), HasSubstr("'b' of gemm must be f16 like 'a', but is bf16 (8, 6)"));
  EXPECT_THAT(refusal(unreal(i8, {4, 8}), b, out), HasSubstr("'b' of gemm must be i8 or u8"));
  EXPECT_THAT(refusal(a, b, unreal(i32, {4, 6})), HasSubstr("'out' of gemm must be f32, f16"));
  EXPECT_THAT(refusal(unreal(f16, {8}), b, out), HasSubstr("'a' of gemm must have rank 2 or 3"));
  EXPECT_THAT(refusal(a, unreal(f16, {1, 8, 6}), out), HasSubstr("'b' of gemm must have rank 2,"));
  EXPECT_THAT(refusal(a, b.transposed(), out), HasSubstr("'b' of gemm must have the shape (K, N) = (8, 8)"));
  EXPECT_THAT(refusal(a, b, out.transposed()), HasSubstr("'out' of gemm must have the shape (M, N) = (4, 6)"));
  EXPECT_THAT(refusal(a.broadcast(0, 2), b.broadcast(0, 3), out), HasSubstr("(batch, K, N) = (2, 8, 6)"));
  EXPECT_THAT(refusal(a, b, out, {.bias = unreal(f32, {4})}),
              HasSubstr("'bias' of gemm must have the shape (N) = (6)"));
  EXPECT_THAT(refusal(a, b, out, {.bias = unreal(i32, {6})}), HasSubstr("'bias' of gemm must be f32, f16 or bf16"));
  EXPECT_THAT(refusal(unreal(i8, {4, 8}), unreal(i8, {8, 6}), unreal(i32, {4, 6}), {.alpha = 0.5}),
              HasSubstr("'alpha' of gemm must be a whole number"));
}

TEST(GemmRefuses, AnOutputThatOverlapsOrRepeats) {
  const TensorView a = unreal(f16, {8, 8}), b = unreal(f16, {8, 8});
  EXPECT_THAT(refusal(a, b, a), HasSubstr("'out' of gemm is written, but overlaps 'a'"));
  EXPECT_THAT(refusal(a, b, unreal(f16, {8}).broadcast(0, 8), {.beta = 1}), HasSubstr("several elements in one place"));
}

TEST(GemmRefuses, WrongParams) {
  const auto with = [](const Params& params) {
    return refusal(unreal(f16, {4, 8}), unreal(f16, {8, 6}), unreal(f32, {4, 6}), {.call = {.params = params}});
  };
  EXPECT_THAT(with({{"block_mm", 64}}), HasSubstr("did you mean 'block_m'?"));
  EXPECT_THAT(with({{"block_k", 0}}), HasSubstr("'block_k' in params must be a whole number from 1"));
  EXPECT_THAT(with({{"splits", -1}}), HasSubstr("'splits' in params must be a whole number from 1"));
  EXPECT_THAT(with({{"swap", "maybe"}}), HasSubstr("'swap' in params must be true or false"));
  EXPECT_THAT(with({{"threads", 33}}), HasSubstr("32"));
}

TEST(GemmTiles, SuitTheShape) {
  const auto choice = [](const ops::Plan& plan, const char* name) { return plan.params.get(name, 0); };
  for (const char* arch : {"sm_80", "sm_90a"}) {
    const auto blocks = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
      const ops::Plan plan = plan_for(m, n, k, ops::Action::check, large(arch));
      return ceil_div(m, choice(plan, "block_m")) * ceil_div(n, choice(plan, "block_n")) * choice(plan, "splits");
    };
    SCOPED_TRACE(arch);
    EXPECT_LT(blocks(8192, 8192, 4096), 8192 * 8192 / (128 * 128)) << "large tiles";
    for (const std::int64_t count : {blocks(1024, 1024, 1024), blocks(128, 128, 65536), blocks(4, 256, 65536)})
      EXPECT_THAT(count, AllOf(::testing::Ge(32), ::testing::Le(140))) << "one wave, and enough to keep DRAM busy";
  }
  EXPECT_LE(choice(plan_for(1, 4096, 4096), "block_m"), 16);
  EXPECT_EQ(plan_for(4096, 4096, 4096).workspace_bytes, 0);
}

TEST(GemmTiles, FewRowsSpreadALongKOverMostSms) {
  for (const int m : {1, 8, 9, 32}) {
    for (int n = 1024; n <= 4224; n += 200) {
      const ops::Plan plan = plan_for(m, n, 8192);
      EXPECT_GE(ceil_div(n, plan.params.get("block_n", 0)) * plan.params.get("splits", 0), 64) << m << " " << n;
      EXPECT_EQ(plan.workspace_bytes, 0) << m << " " << n;
    }
  }
  // 256 blocks, of which three share an SM.
  const Compiled kernel = plan_for(1, 2048, 8192, ops::Action::inspect).kernels.at(0);
  EXPECT_LE(kernel.resources().shared_bytes, 75 << 10);
  EXPECT_THAT(kernel.source(), HasSubstr("send_to_rank"));
}

TEST(GemmTiles, AllShapesShareTheMenusKernels) {
  for (const auto& [arch, most] : {std::pair("sm_75", 10), {"sm_80", 10}, {"sm_86", 10}, {"sm_90a", 108}}) {
    std::set<std::string> kernels;
    for (int i = 1; i <= 3000; ++i) {
      Params params =
          plan_for(1 + i * i % 499 * (i % 17), 64 * (2 + i % 211), 256 * (1 + i % 59), ops::Action::check, large(arch))
              .params;
      if (!params.get("merge_in_cluster", false)) params.set({"splits", std::min(params.get("splits", 0), 2)});
      std::string words;
      for (const Param& param : params.given()) words += param.name + "=" + param.text + " ";
      kernels.insert(words);
    }
    EXPECT_THAT(kernels.size(), AllOf(::testing::Ge(5), ::testing::Le(most))) << arch;
  }
}

TEST(GemmPrepare, GivesTheLargestWorkspaceOfARange) {
  const Device device = Device::emulator({.arch = "sm_80", .sm_count = 8});
  const TensorView a = unreal(f16, {40, 8192}), b = unreal(f16, {64, 8192}).transposed(), out = unreal(f16, {40, 64});
  std::array<int, 41> calls = {};
  const auto call = [&](std::int64_t m, const ops::CallOptions& options) {
    ++calls.at(m);
    ops::gemm(a.sliced(0, 0, m), b, out.sliced(0, 0, m), {.call = options});
  };
  const std::size_t bytes = ops::prepare(2, 40, call, {.device = device});
  EXPECT_EQ(std::ranges::count(calls, 1), 39);
  EXPECT_EQ(calls[1], 0);
  std::size_t most = 0;
  for (int m = 2; m <= 40; ++m)
    most = std::max(most, plan_for(m, 64, 8192, ops::Action::check, device, f16).workspace_bytes);
  EXPECT_THAT(bytes, AllOf(most, ::testing::Gt(0)));
  EXPECT_THAT(error_of([&] { ops::prepare(1, 9, call, {.params = Params{{"block_mm", 1}}}); }), HasSubstr("block_mm"));
}

void expect_clean(const ops::Plan& plan, const char* instruction) {
  ASSERT_FALSE(plan.kernels.empty());
  SCOPED_TRACE(plan.shape);
  EXPECT_THAT(plan.kernels.front().ptx(), HasSubstr(instruction));
  for (const Compiled& kernel : plan.kernels) {
    EXPECT_EQ(kernel.resources().spill_store_bytes + kernel.resources().spill_load_bytes, 0);
    EXPECT_THAT(kernel.log(), AllOf(HasSubstr("registers"), Not(HasSubstr("C75"))));
  }
}

TEST(GemmCode, HopperKernelsNeitherSpillNorSerialise) {
  constexpr auto inspect = ops::Action::inspect;
  for (const auto& [m, n, k] : {std::array{4096, 4096, 4096},
                                {3000, 5000, 2504},
                                {512, 4096, 4096},
                                {1024, 1024, 1024},
                                {64, 7168, 7168},
                                {1, 4096, 14336},
                                {16, 1024, 16384},
                                {512, 1024, 16384}}) {
    expect_clean(plan_for(m, n, k, inspect), "wgmma.mma_async");
  }
  expect_clean(plan_for(4096, 4096, 4096, inspect, large("sm_90a"), f16, /*b_along_k=*/false), "wgmma.mma_async");
  for (const DType type : {i8, e4m3})
    expect_clean(plan_for(8192, 8192, 8192, inspect, large("sm_90a"), type), "wgmma.mma_async");
}

ops::Plan adding_plan(const char* arch, DType out, const std::optional<Params>& params = {}) {
  ops::Plan plan;
  ops::gemm(
      unreal(bf16, {4096, 4096}), unreal(bf16, {4096, 4096}).transposed(), unreal(out, {4096, 4096}),
      {.beta = 1, .call = {.device = large(arch), .params = params, .action = ops::Action::inspect, .plan = &plan}});
  return plan;
}

TEST(GemmCode, AddingToTheOutputKeepsTheCluster) {
  const Params small = {{"block_m", 64}, {"block_n", 32}, {"threads", 128}, {"swap", false}, {"cluster_n", 2}};
  for (const std::optional<Params>& params : {std::optional<Params>(), std::optional(small)})
    EXPECT_THAT(adding_plan("sm_90a", bf16, params).kernels.at(0).source(), HasSubstr("tma_multicast"));
}

TEST(GemmCode, AddingToTheOutputStoresByTma) {
  for (const DType out : {bf16, f32}) expect_clean(adding_plan("sm_90a", out), "cp.async.bulk.tensor.2d.global");
}

TEST(GemmCode, AddingToTheOutputWithoutTmaWaitsForFewRoundsOfLoads) {
  const ops::Plan plan = adding_plan("sm_80", f32);
  const std::string& ptx = plan.kernels.at(0).ptx();
  int rounds = 0;
  for (std::size_t at = 0; (at = ptx.find("st.global", ptx.find("ld.global", at))) != std::string::npos;) ++rounds;
  EXPECT_THAT(rounds, AllOf(::testing::Ge(1), ::testing::Le(8)));
}

TEST(GemmCode, TheOlderTargetsLargestKernelsDoNotSpill) {
  for (const char* arch : {"sm_75", "sm_80", "sm_86"}) {
    expect_clean(plan_for(8192, 8192, 8192, ops::Action::inspect, large(arch), f16), "mma.sync");
  }
}

}  // namespace
}  // namespace kiln::testing_host
