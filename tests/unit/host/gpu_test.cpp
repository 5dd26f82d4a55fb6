// What only a GPU shows: streams, graphs, older targets and ahead-of-time libraries.
#include <dlfcn.h>

#include <array>
#include <fstream>

#include "runtime/cuda/driver.h"
#include "tests/support/host.h"
#include "tests/support/library.h"

namespace kiln::testing_host {
namespace {

namespace cuda = runtime::cuda;

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  }
};

// Multiplies small integers with aligned rows, ragged ones, misaligned ones and a transposed A. It prints the number
// of wrong elements of each.
constexpr const char* product_main = R"(#include <stdio.h>
#include "product.h"
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void**, int);
int cuCtxSetCurrent(void*);
int cuMemAlloc_v2(char**, size_t);
int cuMemcpyHtoD_v2(void*, const void*, size_t);
int cuMemcpyDtoH_v2(void*, const void*, size_t);
enum { SIZE = 256 * 256, M = 150, N = 72 };
static int value(int at) { return (at * 7 + at / 13) % 5 - 2; }
int main(void) {
  static const uint16_t halves[5] = {0xC000, 0xBC00, 0, 0x3C00, 0x4000};
  static const struct { int k, offset; int64_t strides[2]; } cases[4] = {
      {96, 0, {96, 1}}, {93, 0, {96, 1}}, {93, 1, {95, 1}}, {96, 0, {1, 152}}};
  static uint16_t data[SIZE];
  static float result[M * N];
  void* context;
  char *in, *out;
  for (int at = 0; at < SIZE; ++at) data[at] = halves[value(at) + 2];
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuMemAlloc_v2(&in, sizeof data) ||
      cuMemAlloc_v2(&out, sizeof result) || cuMemcpyHtoD_v2(in, data, sizeof data)) return 1;
  for (int c = 0; c < 4; ++c) {
    const int64_t b_strides[2] = {104, 1}, *a = cases[c].strides;
    int wrong = 0;
    const int status = product_launch(M, N, cases[c].k, in + 2 * cases[c].offset, a, in, b_strides, out, NULL, NULL, 0, NULL);
    if (status != 0 || cuMemcpyDtoH_v2(result, out, sizeof result)) return puts(product_error_text(status));
    for (int at = 0; at < M * N; ++at) {
      int sum = 0;
      for (int k = 0; k < cases[c].k; ++k) sum += value(cases[c].offset + at / N * a[0] + k * a[1]) * value(at % N * 104 + k);
      wrong += result[at] != (float)sum;
    }
    printf("%d ", wrong);
  }
  return 0;
}
)";

// Builds that program with nothing but the library for `archs` and the driver, and gives what it prints.
std::string run_product_main(const std::vector<std::string>& archs) {
  const jit::Library library = jit::build_library(product(), {.archs = archs});
  const runtime::TemporaryFolder folder;
  std::ofstream(folder.path() / "product.h") << library.header;
  std::ofstream(folder.path() / "product.c") << library.source;
  std::ofstream(folder.path() / "main.c") << product_main;
  Dl_info driver = {};
  ::dladdr(reinterpret_cast<void*>(runtime::cuda::driver().init), &driver);
  const std::string program = folder.path() / "main";
  const runtime::ProcessResult built = runtime::run_process(
      {"cc", "-std=c99", "-o", program, folder.path() / "main.c", folder.path() / "product.c", driver.dli_fname});
  return built.succeeded ? runtime::run_process({program}).output : built.output;
}

TEST_F(Gpu, APlainCProgramMultiplies) {
  EXPECT_EQ(run_product_main({Device::gpu().arch()}), "0 0 0 0 ");
  EXPECT_EQ(run_product_main({"sm_75"}), "0 0 0 0 ") << "through PTX";
}

TEST_F(Gpu, GraphsCaptureFirstLaunchesAndReplayTogether) {
  const Device device = Device::gpu();
  const cuda::Driver& api = cuda::driver();
  const std::array<std::int32_t, 3> extra = {0, 100, 0};
  const Array x = device.array(i32, {3000}, std::vector<std::int32_t>(3000, 2)), sums = device.array(i32, {2, 4});
  const Array empty = device.array(f16, {64, 0}), zeros = device.array_of(f32, {64, 64}, small_integers(4096, 1));
  std::array<Stream, 2> streams{};
  std::array<cuda::Handle, 2> executables{};
  for (int i = 0; i < 2; ++i) {
    cuda::Handle graph = nullptr;
    ASSERT_EQ(api.create_stream(&streams[i], 1), 0);
    ASSERT_EQ(api.begin_capture(streams[i], 0), 0);
    for (int at = 0; at < 4; ++at) {
      device.compile(total()).launch(
          {x, TensorView(extra.data(), i32, {3}, Memory::host), sums.indexed(0, i).sliced(0, at, 1)}, {streams[i]});
    }
    if (i == 0) device.compile(product()).launch({empty, empty, zeros}, {streams[i]});
    ASSERT_EQ(api.end_capture(streams[i], &graph), 0);
    ASSERT_EQ(api.instantiate_graph(&executables[i], graph, 0), 0);
    api.destroy_graph(graph);
  }
  EXPECT_THAT(sums.values(), ::testing::Each(0));
  for (int replay = 0; replay < 40; ++replay)
    ASSERT_EQ(api.launch_graph(executables[replay % 2], streams[replay % 2]), 0);
  device.synchronize();
  EXPECT_THAT(sums.values(), ::testing::Each(6100));
  EXPECT_THAT(zeros.values(), ::testing::Each(0));
  for (int i = 0; i < 2; ++i) {
    api.destroy_executable(executables[i]);
    api.destroy_stream(streams[i]);
  }
}

TEST_F(Gpu, AnOlderTargetRunsThroughATemporary) {
  const Device device = Device::gpu({.arch = "sm_75"});
  const Function f = device.compile(scale_rows());
  const Array x = device.array(f32, {1, 2}, std::array{1.0F, 2.0F}), y = device.array(f32, {1, 2});
  {
    const Array between = device.temporary(f32, {1, 2});
    f(x, 3, between);
    f(between, 5, y);
  }
  EXPECT_THAT(y.values(), ElementsAre(15, 30));
}

}  // namespace
}  // namespace kiln::testing_host
