// Compiled kernels on the mock driver, through the public API.
#include <dlfcn.h>
#include <malloc.h>

#include <array>

#include "compiler/jit/compilation.h"
#include "runtime/launch/rules.h"
#include "tests/support/library.h"
#include "tests/unit/driver/launches.h"

namespace kiln::testing_host {
namespace {

// Nothing is read through these views.
TensorView at(std::uint64_t address, DType type, const Sizes& extents) {
  return {runtime::as_pointer(address), type, extents};
}
constexpr std::uint64_t first = 1ULL << 40, second = 2ULL << 40, third = 3ULL << 40;

TEST_F(MockDriver, ADeviceFollowsTheCallersContext) {
  EXPECT_EQ(Device::best().description(), "Mock 90 (sm_90a, 6 SMs)");
  on_other_context(1, [] {
    EXPECT_EQ(Device::gpu().arch(), "sm_86");
    EXPECT_EQ(Device::gpu().array(u8, {1}).gpu_index(), 1);
    EXPECT_THAT(error_of([] { Device::gpu({.arch = "sm_89"}); }), HasSubstr("code for sm_89 does not run on Mock 86"));
  });
}

TEST_F(MockDriver, ANamedDeviceBorrowsItsContext) {
  const int allocations = mock::state().allocations;
  {
    const Device other = Device::gpu({.gpu_index = 1});
    const Array x = other.array_of(f32, {2, 4}, small_integers(8, 1)), y = other.array(f32, {2, 4});
    EXPECT_EQ(x.values(), small_integers(8, 1));
    EXPECT_THAT(y.values(), ::testing::Each(0));
    EXPECT_EQ(Device::of(x), other);
    const Function f = other.compile(scale_rows());
    EXPECT_EQ(record({}, [&] { f(x, 1, y); }).gpu, 1);
    EXPECT_THAT(Device::gpu().compile(scale_rows()).why_not({x, 1, y}),
                HasSubstr("'X' of scale_rows is on GPU 1, but the kernel runs on GPU 0"));
    EXPECT_THAT(error_of([&] { other.array(f32, {1LL << 40}); }),
                HasSubstr("could not allocate 4398046511104 bytes: out of memory"));
  }
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, context_);
  EXPECT_EQ(mock::state().allocations, allocations);
}

TEST_F(MockDriver, ANamedDeviceLeavesAThreadWithoutAContextAsItWas) {
  cuCtxSetCurrent(nullptr);
  EXPECT_EQ(Device::gpu({.gpu_index = 1}).array(u8, {1}).gpu_index(), 1);
  CUcontext current = context_;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
  cuCtxSetCurrent(context_);
}

TEST_F(MockDriver, TheTunerPicksTheFastest) {
  const Device device = Device::gpu();
  const Array x = device.array(f32, {64, 32}), y = device.array(f32, {64, 32});
  mock::state().milliseconds = [](const mock::Launch& launch) { return launch.blocks == 8 ? 0.002F : 0.005F; };
  const TuneResult result =
      tune(device, scale_rows, {{{"rows", 4}}, {{"rows", 8}}, {{"rows", 16}}, {{"spare_kib", 300}}}, {x, 1, y},
           {.jobs = 3, .store = false});
  EXPECT_EQ(result.best.params.get("rows", 0), 8);
  EXPECT_NEAR(result.best.microseconds, 2, 0.01);
  EXPECT_THAT(result.trials[3].reason, HasSubstr("shared memory"));
}

using ProductLaunch = int(std::int64_t, std::int64_t, std::int64_t, const void*, const std::int64_t*, const void*,
                          const std::int64_t*, void*, const std::int64_t*, void*, std::size_t, CUstream);

TEST_F(MockDriver, ALibraryLaunchesWhatTheRuntimeWould) {
  const jit::Library library = jit::build_library(product(), {.archs = {"sm_80", "sm_90a"}});
  auto* launch = reinterpret_cast<ProductLaunch*>(
      ::dlsym(load_library(library.name, library.header, library.source, true), "product_launch"));
  const auto compare = [&](const TensorView& a, const TensorView& b, const TensorView& c, const std::string& arch,
                           OperandFacts facts) {
    CompileOptions options;
    for (const char* name : {"A", "B", "C"}) {
      facts.name = name;
      options.operands.push_back(facts);
    }
    const Function f = Device::gpu({.arch = arch}).compile_fixed(product(), options);
    const Compiled compiled = f.compiled({a, b, c});
    const Recorded want = record(compiled.compilation().program(), [&] { f(a, b, c); });
    EXPECT_TRUE(want == record(compiled.compilation().program(),
                               [&] {
                                 EXPECT_EQ(
                                     launch(a.extent(0), b.extent(0), a.extent(1), a.data(), a.strides().begin(),
                                            b.data(), b.strides().begin(), c.data(), nullptr, nullptr, 0, nullptr),
                                     0);
                               }))
        << arch << " " << a.str() << " with strides " << a.strides().str();
  };
  const TensorView a = at(first, f16, {3000, 96}), b = at(second, f16, {200, 96}), c = at(third, f32, {3000, 200});
  const auto compare_all = [&](const std::string& arch) {
    compare(a, b, c, arch, {});
    compare(a.sliced(1, 0, 93), b.sliced(1, 0, 93), c, arch, {.whole_rows = false});
    compare(a.sliced(1, 1, 93), b.sliced(1, 0, 93), c, arch, {.alignment = 1, .whole_rows = false});
    compare(a.sliced(1, 0, 48, 2), b.sliced(1, 0, 48), c, arch, {"", OperandFacts::no_axis, 1, false, true});
  };
  compare_all("sm_90a");
  on_other_context(1, [&] { compare_all("sm_80"); });
  on_other_context(2, [&] { compare_all("sm_80"); });
}

TEST_F(MockDriver, ALibrarySplitsAsTheRuntimeWould) {
  const jit::Library library = jit::build_library(product(), {.archs = {"sm_90a"}});
  auto* launch = reinterpret_cast<ProductLaunch*>(
      ::dlsym(load_library(library.name, library.header, library.source, true), "product_launch"));
  const TensorView a = at(first, f16, {64, 32768}), b = at(second, f16, {32, 32768}), c = at(third, f32, {64, 32});
  const Function f = Device::gpu().compile(product());
  const LaunchOptions options = {nullptr, runtime::as_pointer(4ULL << 40), f.workspace_bytes({a, b, c})};
  const Compiled compiled = f.compiled({a, b, c});
  const auto by_library = [&](std::size_t bytes) {
    return launch(64, 32, 32768, a.data(), nullptr, b.data(), nullptr, c.data(), nullptr, options.workspace, bytes,
                  nullptr);
  };
  const Recorded want = record(compiled.compilation().program(), [&] { f.launch({a, b, c}, options); });
  EXPECT_GT(want.blocks, 1);
  EXPECT_TRUE(want ==
              record(compiled.compilation().program(), [&] { EXPECT_EQ(by_library(options.workspace_bytes), 0); }));
}

TEST_F(MockDriver, ALibraryHasRoomForThePartsOfWholeClustersWhateverItsOtherTargets) {
  const CompileOptions options = {.schedule = Schedule::parse("cluster=2x2 splits=2")};
  const jit::Library library = jit::build_library(product(), {.archs = {"sm_120", "sm_90a"}, .compile = options});
  auto* workspace_bytes = reinterpret_cast<int (*)(std::int64_t, std::int64_t, std::int64_t, std::size_t*)>(
      ::dlsym(load_library(library.name, library.header, library.source, true), "product_workspace_bytes"));
  std::size_t bytes = 0;
  ASSERT_EQ(workspace_bytes(64, 32, 512, &bytes), 0);
  EXPECT_EQ(bytes,
            Device::gpu()
                .compile(product(), options)
                .workspace_bytes({at(first, f16, {64, 512}), at(second, f16, {32, 512}), at(third, f32, {64, 32})}));
}

TEST_F(MockDriver, TenThousandCallsLeaveMemoryFlat) {
  const Kernel traced = product(), summing = total();
  const std::array<std::int32_t, 3> extra{};
  const auto calls = [&](int count) {
    for (int call = 0; call < count; ++call) {
      const std::int64_t m = call + 1;
      if (call % 500 == 0) compile(scale_rows(), "sm_80", {.cache = false}).source();
      if (call % 500 == 1) jit::clear_memory_cache();
      Device::gpu().compile(traced)(at(first + m * 256, f16, {m, 64}), at(second, f16, {32, 64}),
                                    at(third, f32, {m, 32}));
      Device::gpu().compile(summing)(at(first, i32, {4 * m}), TensorView(extra.data(), i32, {3}, Memory::host),
                                     at(third, i32, {1}));
    }
    return static_cast<double>(::mallinfo2().uordblks);
  };
  const double before = calls(600);
  const int modules = mock::state().modules;
  EXPECT_NEAR(calls(5000), before, 64 << 10);
  EXPECT_EQ(mock::state().modules, modules);
}

}  // namespace
}  // namespace kiln::testing_host
