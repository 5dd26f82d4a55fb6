// gemm against the definition in f64.
#include <kiln/ops/gemm.h>

#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "gemm/menu.h"
#include "runtime/cuda/driver.h"
#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;

struct Shape {
  std::int64_t m, n, k, batch = 0;  // 0 for matrices

  Sizes of(std::int64_t rows, std::int64_t columns) const {
    return batch > 0 ? Sizes{batch, rows, columns} : Sizes{rows, columns};
  }
};

Numbers product_of(const Shape& s, const Numbers& a, const Numbers& b) {
  Numbers out(max(s.batch, 1) * s.m * s.n);
  for (std::int64_t at = 0; at < std::ssize(out); ++at) {
    const std::int64_t row = at / s.n, batch = row / s.m;
    for (std::int64_t k = 0; k < s.k; ++k) out[at] += a[row * s.k + k] * b[(batch * s.k + k) * s.n + at % s.n];
  }
  return out;
}

class Gemm : public OnEachDevice {
 protected:
  struct Form {
    DType a = f16, b = a, out = f32;
    bool a_along_k = true, b_along_k = true, out_along_n = true;
    int alignment = 16;
    double alpha = 1, beta = 0;
    std::optional<DType> bias;
    bool tf32 = false;
    std::optional<Params> params;
  };

  Numbers elements(DType type, const Sizes& shape) {
    return testkit::Initializer::exact(type).values(type, count_of(shape), pool().random());
  }

  // The output lies inside a larger tensor, whose other elements must stay as they are.
  std::string run(const Shape& s, const Form& form) {
    const int first = s.batch > 0 ? 1 : 0, margin = 16;
    const Numbers a = elements(form.a, s.of(s.m, s.k)), b = elements(form.b, s.of(s.k, s.n)), bias = numbers({s.n}, 9);
    Numbers whole = numbers(s.of(s.m + margin, s.n + margin), 9);
    const TensorView around =
        holding(form.out, s.of(s.m + margin, s.n + margin), whole, form.alignment, first + int{form.out_along_n});
    ops::DenseGemmOptions options = {
        .alpha = form.alpha, .beta = form.beta, .tf32 = form.tf32, .call = {.device = device(), .params = form.params}};
    if (form.bias) options.bias = holding(*form.bias, {s.n}, bias, form.alignment);
    ops::gemm(holding(form.a, s.of(s.m, s.k), a, form.alignment, first + int{form.a_along_k}),
              holding(form.b, s.of(s.k, s.n), b, form.alignment, first + int{!form.b_along_k}),
              around.sliced(-2, 0, s.m).sliced(-1, 0, s.n), options);

    const Numbers sums = product_of(s, a, b);
    for (std::int64_t at = 0; at < std::ssize(sums); ++at) {
      const std::int64_t row = at / s.n, column = at % s.n;
      double& wanted = whole[(row + row / s.m * margin) * (s.n + margin) + column];
      wanted = form.alpha * sums[at] + form.beta * wanted + (form.bias ? bias[column] : 0);
    }
    return mismatch(around, whole);
  }

  // One output from a row and a column.
  double dot(DType type, DType out, const Numbers& row, const Numbers& column, double old,
             ops::DenseGemmOptions options) {
    const TensorView result = holding(out, {1, 1}, {old});
    options.call.device = device();
    ops::gemm(holding(type, {1, std::ssize(row)}, row), holding(type, {std::ssize(row), 1}, column, 16, 0), result,
              options);
    return device().read_values(result).front();
  }
};

TEST_P(Gemm, SizesAroundTheTilesAndEmptyOnes) {
  for (const Shape& shape : {Shape{1, 72, 264},
                             {16, 200, 8},
                             {17, 64, 64},
                             {70, 8, 136},
                             {150, 136, 72},
                             {40, 24, 0},
                             {0, 8, 8},
                             {8, 0, 8}}) {
    EXPECT_EQ(run(shape, {.out = f16}), "") << shape.m << "x" << shape.n << "x" << shape.k;
  }
}

TEST_P(Gemm, TheMenusKernels) {
  if (device().arch() != "sm_90a") GTEST_SKIP() << "only sm_90a has a menu";
  const std::span<const ops::Form> menu = ops::menu_for(ops::Sums::plain);
  for (std::size_t at = 0; at < menu.size(); at += device().memory() == Memory::host ? 11 : 1) {
    const ops::Form& form = menu[at];
    ops::GemmChoice choice = form.choice(f16);
    if (form.merge == ops::Form::in_workspace) choice.splits = 3;
    const Shape shape = {form.m * form.cluster_m + 3, form.n * form.cluster_n - 8, 3 * choice.tile.k + 8};
    EXPECT_EQ(run(shape, {.out = f16, .beta = at % 2 * 1.0, .params = choice.settings().params()}), "") << at;
  }
}

// At an edge a block may have no share to give its neighbour along one axis, which must still wait for the others.
TEST(GemmClusters, LetNoBlockGetARoundAheadOfAnother) {
  const Device device = Device::emulator({.arch = "sm_90a", .sm_count = 8});
  for (const auto& [width, stages, k] : {std::array{80, 5, 200}, {32, 3, 72}}) {
    const int m = 131, n = 4 * width + 8;
    const Array a = device.array_of(f16, {m, k}, std::vector<double>(m * k, 1));
    const Array b = device.array_of(f16, {n, k}, std::vector<double>(n * k, 2)), out = device.array(f32, {m, n});
    const ops::GemmChoice choice = {.tile = {64, width, 64, 128}, .stages = stages, .cluster_m = 2, .cluster_n = 4};
    ops::gemm(a, TensorView(b).transposed(), out, {.call = {.device = device, .params = choice.settings().params()}});
    EXPECT_THAT(out.to_vector<float>(), ::testing::Each(2 * k));
  }
}

TEST_P(Gemm, EachType) {
  const Shape shape = {40, 48, 160};
  for (const auto& [a, b, out] : {std::array{bf16, bf16, bf16},
                                  {f32, f32, f32},
                                  {f64, f64, f64},
                                  {e4m3, e5m2, bf16},
                                  {i8, u8, i32},
                                  {u4, i4, i32},
                                  {f16, f16, e4m3},
                                  {i8, i8, f16}}) {
    EXPECT_EQ(run(shape, {a, b, out}), "") << dtype_name(a) << " " << dtype_name(b) << " " << dtype_name(out);
  }
}

TEST_P(Gemm, TransposedAndMisalignedOperands) {
  EXPECT_EQ(run({72, 40, 88}, {.a_along_k = false, .b_along_k = false, .out_along_n = false}), "");
  EXPECT_EQ(run({67, 45, 77}, {.b_along_k = false, .alignment = 2}), "");
  EXPECT_EQ(run({3, 45, 77}, {.a = i8, .out = i32, .alignment = 1}), "");
  EXPECT_EQ(run({48, 80, 144}, {.a = i8, .out = i32, .b_along_k = false}), "");
  EXPECT_EQ(run({48, 40, 44}, {.a = f32, .a_along_k = false, .b_along_k = false, .tf32 = true}), "");
}

TEST_P(Gemm, BatchesWithAlphaBetaAndBias) {
  EXPECT_EQ(run({70, 72, 80, 3}, {.alpha = 0.5, .beta = -2, .bias = bf16}), "");
  EXPECT_EQ(run({5, 72, 80, 2}, {.a = i8, .out = i32, .alpha = -3, .beta = 2, .bias = i32}), "");
}

TEST_P(Gemm, OneMatrixMayServeAWholeBatch) {
  const Numbers a = numbers({2, 20, 16}, 2), b = numbers({16, 24}, 2);
  const TensorView out = blank(f32, {2, 20, 24});
  ops::gemm(holding(f16, {2, 20, 16}, a), holding(f16, {16, 24}, b).broadcast(0, 2), out, {.call = here()});
  EXPECT_EQ(mismatch(out, product_of({40, 24, 16}, a, b)), "");
}

TEST_P(Gemm, SplitsOfK) {
  // With 11 splits some have no share of K, and the parts take more than one trip to add.
  for (const int splits : {2, 11})
    EXPECT_EQ(run({5, 70, 904, 2}, {.beta = 1, .bias = f32, .params = Params{{"splits", splits}}}), "") << splits;
  EXPECT_EQ(run({70, 72, 520}, {.params = Params{{"splits", 3}}}), "");
  EXPECT_EQ(run({70, 72, 520}, {.beta = 1, .params = Params{{"splits", 2}, {"merge_in_cluster", true}}}), "");
}

TEST_P(Gemm, FewRowsOnEachShareOfTheSms) {
  if (device().arch() != "sm_90a") GTEST_SKIP() << "only sm_90a has tiles for few rows";
  std::set<std::int64_t> widths;
  for (const int eighths : {1, 2, 3, 4}) widths.insert(max(device().sm_count() * eighths * 8 - 24, 128));
  for (const std::int64_t n : widths) {
    for (const auto& [m, k] : {std::pair(3, 832), {3, 4160}, {12, 3200}, {17, 4160}})
      EXPECT_EQ(run({m, n, k}, {.beta = 1}), "") << m << "x" << n << "x" << k;
  }
}

TEST_P(Gemm, LargeTilesAddToTheOutputUpToItsEdges) {
  for (const bool swap : {false, true}) {
    const Params tile = {{"block_m", swap ? 80 : 128},
                         {"block_n", 128},
                         {"block_k", 32},
                         {"threads", 256},
                         {"swap", swap},
                         {"stages", 2}};
    for (const DType out : {f16, f32})
      EXPECT_EQ(run({139, swap ? 171 : 168, 40}, {.out = out, .beta = -2, .params = tile}), "") << swap;
  }
}

TEST_P(Gemm, TheOutputIsNotReadWithoutBeta) {
  EXPECT_EQ(dot(f16, f32, {1, 2}, {3, 4}, std::numeric_limits<double>::quiet_NaN(), {.alpha = 2}), 22);
}

TEST_P(Gemm, IntegersWrap) { EXPECT_EQ(dot(i8, i32, {1, 2}, {1, 2}, 0, {.alpha = 1 << 30}), 1 << 30); }

TEST_P(Gemm, F32IsExactUnlessTf32IsAllowed) {
  const double fine = 1 + std::ldexp(1, -20);
  EXPECT_EQ(dot(f32, f32, {fine, 1}, {1, -1}, 0, {}), fine - 1);
  const bool has_tf32 = device().kind() != Device::Kind::reference && device().arch() != "sm_75";
  if (has_tf32) EXPECT_EQ(dot(f32, f32, {fine, 1}, {1, -1}, 0, {.tf32 = true}), 0);
}

TEST_P(Gemm, TheCallersWorkspaceServesAndIsChecked) {
  const Numbers a = numbers({5, 520}, 2), b = numbers({520, 72}, 2);
  const TensorView left = holding(f16, {5, 520}, a), right = holding(f16, {520, 72}, b), out = blank(f32, {5, 72});
  ops::Plan plan;
  ops::CallOptions call = {
      .device = device(), .params = Params{{"splits", 2}}, .action = ops::Action::check, .plan = &plan};
  ops::gemm(left, right, out, {.call = call});
  if (device().kind() == Device::Kind::reference) {
    EXPECT_EQ(plan.workspace_bytes, 0) << "it never splits";
    return;
  }
  ASSERT_GE(plan.workspace_bytes, 2 * 5 * 72 * sizeof(float));

  const Array scratch = device().array(u8, {static_cast<std::int64_t>(plan.workspace_bytes)});
  call = {nullptr, scratch.data(), plan.workspace_bytes - 1, call.device, call.params};
  EXPECT_THAT(error_of([&] { ops::gemm(left, right, out, {.call = call}); }), HasSubstr("workspace"));
  EXPECT_EQ(mismatch(out, Numbers(5 * 72, 96)), "");
  ++call.workspace_bytes;
  for (int again = 0; again < 2; ++again) ops::gemm(left, right, out, {.call = call});
  EXPECT_EQ(mismatch(out, product_of({5, 72, 520}, a, b)), "");
  EXPECT_THAT(scratch.values(), ::testing::Contains(::testing::Ne(0)));
}

TEST_P(Gemm, GivesARowTheSameBitsForAnyM) {
  const bool is_gpu = device().memory() == Memory::gpu;
  const std::int64_t most = is_gpu ? 1100 : 140, n = is_gpu ? 1024 : 136, k = is_gpu ? 4096 : 520;
  for (const DType type : {f16, e4m3}) {
    const TensorView a = holding(type, {most, k}, numbers({most, k}, 999, 0.013)),
                     b = holding(type, {k, n}, numbers({k, n}, 999, 0.017), 16, 0);
    std::vector<std::byte> first;
    for (const std::int64_t m : {std::int64_t{1}, std::int64_t{17}, most / 2, most}) {
      const TensorView out = blank(f32, {m, n});
      ops::gemm(a.sliced(0, 0, m), b, out, {.batch_invariant = true, .call = here()});
      if (m == 1) first = device().read(out);
      EXPECT_TRUE(device().read(out.sliced(0, 0, 1)) == first) << dtype_name(type) << " with M = " << m;
    }
  }
}

KILN_ON_EACH_DEVICE(Gemm);

TEST(GemmOnGpu, SplitsShareNoScratchAcrossStreamsAndReplays) {
  if (!Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  const Device device = Device::gpu();
  const runtime::cuda::Driver& api = runtime::cuda::driver();
  const Shape s = {8, 256, 4096};
  const Numbers b = small_integers(s.k * s.n, 9);
  const Array right = device.array_of(f16, {s.k, s.n}, b);
  constexpr int graphs = 4, replays = 20;
  std::vector<Array> lefts, outs;
  std::array<Stream, graphs> streams{};
  std::array<runtime::cuda::Handle, graphs> executables{};
  for (int i = 0; i < graphs; ++i) {
    lefts.push_back(device.array_of(f16, {s.m, s.k}, small_integers(s.m * s.k, i)));
    outs.push_back(device.array(f32, {s.m, s.n}));
    runtime::cuda::Handle graph = nullptr;
    ASSERT_EQ(api.create_stream(&streams[i], 1), 0);
    ASSERT_EQ(api.begin_capture(streams[i], 0), 0);
    const Params params = {{"splits", 4}, {"merge_in_cluster", i % 2 == 1}};
    ops::gemm(lefts[i], right, outs[i], {.beta = 1, .call = {.stream = streams[i], .params = params}});
    ASSERT_EQ(api.end_capture(streams[i], &graph), 0);
    ASSERT_EQ(api.instantiate_graph(&executables[i], graph, 0), 0);
    api.destroy_graph(graph);
  }
  device.synchronize();
  for (int at = 0; at < graphs * replays; ++at)
    ASSERT_EQ(api.launch_graph(executables[at % graphs], streams[at % graphs]), 0);
  device.synchronize();
  for (int i = 0; i < graphs; ++i) {
    Numbers wanted = product_of(s, lefts[i].values(), b);
    for (double& sum : wanted) sum *= replays;
    EXPECT_EQ(testkit::mismatch(device, outs[i], wanted), "");
    api.destroy_executable(executables[i]);
    api.destroy_stream(streams[i]);
  }
}

}  // namespace
}  // namespace kiln::testing_host
