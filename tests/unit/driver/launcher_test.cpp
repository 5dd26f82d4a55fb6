// What the launcher and an ahead-of-time library ask of the driver, for a launch description written by hand.
#include <dlfcn.h>

#include <array>

#include "runtime/aot/library.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/launch/rules.h"
#include "tests/unit/driver/launches.h"

namespace kiln::testing_host {
namespace {

using runtime::Program;

constexpr std::array<std::int16_t, 3> list = {1, 2, 3};
void* const base = runtime::as_pointer(1ULL << 40);

// One way of launching a program. Failures become exceptions.
using Launcher = std::function<void(const TensorView& x, const LaunchOptions& options)>;

Launcher just_in_time(const Program& given) {
  struct Parts {
    explicit Parts(Program copied) : program(std::move(copied)) {}

    Program program;
    runtime::Binary binary = runtime::run_nvrtc(program.source, program.entry, {program.arch});
    runtime::Binder binder{program.signature};
    runtime::Plan plan{binder, program};
    runtime::cuda::GpuKernel kernel{plan, binary};
  };
  return [parts = std::make_shared<Parts>(given)](const TensorView& x, const LaunchOptions& options) {
    const runtime::cuda::ContextScope scope(-1);
    runtime::Frame frame;
    parts->binder.bind({x, -3, 1.5, TensorView(list.data(), i16, {3}, Memory::host)}, {Memory::gpu}, frame);
    if (frame.empty_grid) return;
    if (options.workspace != nullptr) parts->binder.check_workspace(options, frame);
    parts->plan.evaluate(frame);
    parts->kernel.launch(scope.context(), frame, options);
  };
}

Launcher ahead_of_time(const std::vector<Program>& variants, bool as_c) {
  std::vector<runtime::aot::Embedded> embedded;
  for (const Program& program : variants) {
    const runtime::Binary binary = runtime::run_nvrtc(program.source, program.entry, {program.arch});
    embedded.push_back({program, binary.cubin, binary.ptx});
  }
  const runtime::aot::Library library = {"probe", {{embedded}}, {{"probe", variants[0].signature, {}, {{0}}}}};
  void* handle = load_library("probe", header_text(library), source_text(library), as_c);
  using Launch = int(std::int64_t, std::int64_t, void*, const std::int64_t*, std::int8_t, float, const void*, void*,
                     std::size_t, CUstream);
  auto* launch = reinterpret_cast<Launch*>(::dlsym(handle, "probe_launch"));
  auto* text = reinterpret_cast<const char* (*)(int)>(::dlsym(handle, "probe_error_text"));
  return [=](const TensorView& x, const LaunchOptions& options) {
    const int status = launch(x.extent(0), x.extent(1), x.data(), x.is_row_major() ? nullptr : x.strides().begin(), -3,
                              1.5F, list.data(), options.workspace, options.workspace_bytes, options.stream);
    if (status != 0) throw Error(text(status));
  };
}

class Launches : public MockDriver, public ::testing::WithParamInterface<std::string> {
 protected:
  static Launcher build(const Program& program) {
    return GetParam() == "runtime" ? just_in_time(program) : ahead_of_time({program}, GetParam() == "c_library");
  }
  Recorded run(const Program& program, const Launcher& launch, std::int64_t rows, std::int64_t columns = 64) {
    return record(program, [&] { launch(TensorView(base, f16, {rows, columns}), {.stream = stream_}); });
  }
};

TEST_P(Launches, PassEachKindOfParameter) {
  const Program program = probe("sm_90a", false);
  const Launcher launch = build(program);
  const int waits = mock::state().waits;
  const Recorded seen = record(program, [&] { launch(TensorView(base, f16, {5, 40}, {48, 1}), {.stream = stream_}); });
  EXPECT_EQ(std::tuple(seen.blocks, seen.threads, seen.shared_bytes, seen.stream), std::tuple(5, 96, 60000, stream_));
  EXPECT_TRUE(seen.dependent && seen.is_cubin());
  const auto map = seen.parameter<mock::Map>(0);
  EXPECT_EQ(std::tuple(map.base, map.rank, map.type, map.swizzle),
            std::tuple(base, 2, CU_TENSOR_MAP_DATA_TYPE_UINT16, CU_TENSOR_MAP_SWIZZLE_64B));
  EXPECT_EQ(std::tuple(map.extents[0], map.extents[1], map.strides[0], map.box[0], map.box[1]),
            std::tuple(40, 5, 96, 32, 8));
  EXPECT_EQ(seen.parameter<void*>(1), base);
  EXPECT_EQ(seen.parameter<std::int32_t>(2), 200);
  EXPECT_EQ(seen.parameter<std::int64_t>(3), 48);
  EXPECT_EQ(seen.parameter<std::int8_t>(4), -3);
  EXPECT_EQ(seen.parameter<float>(5), 1.5F);
  EXPECT_THAT((seen.parameter<std::array<std::int16_t, 8>>(6)), ElementsAre(1, 2, 3, 0, 0, 0, 0, 0));
  EXPECT_EQ(run(program, launch, 1).parameter<std::int64_t>(3), 0) << "the stride of one row";

  const auto stand_in = run(program, launch, 5, 0).parameter<mock::Map>(0);
  ASSERT_NE(stand_in.base, base);
  EXPECT_EQ(std::tuple(stand_in.extents[0], stand_in.extents[1], *static_cast<std::int64_t*>(stand_in.base)),
            std::tuple(1, 1, 0));

  const int launches = mock::state().launches;
  launch(TensorView(base, f16, {0, 64}), {});
  EXPECT_THAT(error_of([&] { launch(TensorView(base, f16, {1 << 16, 1 << 16}), {}); }), HasSubstr("sizes"));
  EXPECT_THAT(error_of([&] { launch(TensorView(static_cast<void*>(nullptr), f16, {8, 8}), {}); }),
              AllOf(HasSubstr("'X'"), HasSubstr("null")));
  EXPECT_EQ(mock::state().launches, launches);
  EXPECT_EQ(mock::state().waits, waits);
  mock::state().launch_result = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_THAT(error_of([&] { launch(TensorView(base, f16, {8, 8}), {}); }), HasSubstr("out of memory"));
}

TEST_P(Launches, PersistentGridsStopAtWhatIsResident) {
  Program program = probe("sm_90a", false);
  program.persistent = true;
  const Launcher single = build(program);
  EXPECT_EQ(run(program, single, 1000).blocks, 12);
  EXPECT_EQ(run(program, single, 7).blocks, 7);
  program.cluster = 2;
  const Launcher paired = build(program);
  EXPECT_EQ(run(program, paired, 1000).blocks, 10);
  EXPECT_EQ(run(program, paired, 7).blocks, 8);
  EXPECT_EQ(run(program, paired, 1 << 30, 0).blocks, 10);
  EXPECT_THAT(error_of([&] { run(program, paired, (1 << 30) + 1, 0); }), HasSubstr("grid"));
}

TEST_P(Launches, WorkspacesAreTheCallersOrOrderedByTheStream) {
  const Program program = probe("sm_90a", true);
  const Launcher launch = build(program);
  const TensorView x(base, f16, {100, 8});
  alignas(256) std::array<char, 1024> own{};
  own.fill(7);
  const Recorded seen = record(program, [&] { launch(x, {stream_, own.data(), 768}); });
  EXPECT_EQ(seen.parameter<char*>(8), own.data());
  EXPECT_EQ(seen.parameter<char*>(7), own.data() + 256);
  EXPECT_EQ(std::tuple(own[7], own[256]), std::tuple(0, 7));
  EXPECT_FALSE(seen.dependent) << "a memset comes before it";
  EXPECT_THAT(error_of([&] { launch(x, {stream_, own.data(), 767}); }), HasSubstr("workspace"));
  EXPECT_THAT(error_of([&] { launch(x, {stream_, own.data() + 16, 768}); }), HasSubstr("256"));
  EXPECT_THAT(error_of([&] { launch(x, {stream_, base, 768}); }), HasSubstr("'X'"));

  std::pair<int, std::int64_t> during = {0, -1};
  mock::state().on_launch = [&](const mock::Launch& made) {
    during = {mock::state().stream_allocations, **static_cast<std::int64_t**>(made.parameters[8])};
  };
  launch(x, {});
  EXPECT_EQ(during, (std::pair<int, std::int64_t>(1, 0)));
  mock::state().launch_result = CUDA_ERROR_LAUNCH_FAILED;
  EXPECT_THROW(launch(x, {}), Error);  // and the workspace is still freed
}

TEST_P(Launches, EachContextGetsItsOwnModule) {
  const Program program = probe("sm_80", false);
  const Launcher launch = build(program);
  const int modules = mock::state().modules;
  cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_THAT(run(program, launch, 3, 0).image, HasSubstr(".target sm_80"))
      << "loaded during a capture, with the zeros";
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream_, &graph);
  cuGraphDestroy(graph);
  run(program, launch, 3);
  EXPECT_EQ(mock::state().modules, modules + 2);

  on_other_context(1, [&] {
    const Recorded seen = run(program, launch, 3);
    EXPECT_TRUE(seen.is_cubin() && !seen.dependent);
  });
  on_other_context(
      2, [&] { EXPECT_FALSE(run(program, launch, 3).is_cubin()) << "a new context at the old one's address"; });
  cuCtxSetCurrent(nullptr);
  EXPECT_EQ(run(program, launch, 3).gpu, 0) << "the primary context";
  cuCtxSetCurrent(context_);
}

TEST_P(Launches, AnotherStreamsCaptureGoesOn) {
  Program program = probe("sm_90a", true);
  program.parameters.push_back({runtime::Parameter::Kind::last_words});
  const Launcher launch = build(program);
  cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
  const Recorded seen = record(program, [&] { launch(TensorView(base, f16, {100, 8}), {}); });
  EXPECT_STREQ(seen.parameter<char*>(9), "") << "a page for the kernel's last words";
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) << "the thread's mode is as it was";
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream_, &graph);
  cuGraphDestroy(graph);
}

TEST_P(Launches, CodeThatCannotRunIsRefused) {
  Program large = probe("sm_80", false);
  large.shared_bytes = 150000;
  for (const Program& program : {probe("sm_90a", false), large}) {
    const Launcher launch = build(program);
    on_other_context(
        2, [&] { EXPECT_THAT(error_of([&] { launch(TensorView(base, f16, {8, 8}), {}); }), HasSubstr("target")); });
  }
}

INSTANTIATE_TEST_SUITE_P(From, Launches, ::testing::Values("runtime", "c_library", "cpp_library"),
                         [](const auto& each) { return each.param; });

TEST_F(MockDriver, ALibraryTakesNoSlowVariantForWantOfSharedMemory) {
  Program fast = probe("sm_80", false);
  fast.tensor_maps.clear();
  fast.parameters.erase(fast.parameters.begin());
  Program slow = fast;
  fast.shared_bytes = 150000;
  slow.variant.tensors[0] = {1, 2, false, true};
  const Launcher launch = ahead_of_time({fast, slow}, true);
  on_other_context(1, [&] {
    EXPECT_THAT(error_of([&] { launch(TensorView(base, f16, {8, 8}), {}); }), HasSubstr("more shared memory"));
    EXPECT_EQ(record(slow, [&] { launch(TensorView(base, f16, {8, 7}), {}); }).shared_bytes, slow.shared_bytes);
  });
}

TEST_F(MockDriver, CodeThatIsNewerThanTheDriverIsRefused) {
  const Launcher launch = just_in_time(probe("sm_90a", false));
  const int version = std::exchange(mock::state().version, 11080);
  EXPECT_THAT(error_of([&] { launch(TensorView(base, f16, {8, 8}), {}); }),
              AllOf(HasSubstr("the driver is for CUDA 11.8"), HasSubstr("update the driver")));
  mock::state().version = version;
}

TEST_F(MockDriver, TensorMapsAreEncodedOnce) {
  const Launcher launch = just_in_time(probe("sm_90a", false));
  const int maps = mock::state().maps;
  for (int round = 0; round < 10; ++round) launch(TensorView(base, f16, {5, 64}), {});
  EXPECT_EQ(mock::state().maps, maps + 1);
  const auto map = record(probe("sm_90a", false), [&] {
                     launch(TensorView(base, f16, {5, 64}, {128, 1}), {});
                   }).parameter<mock::Map>(0);
  EXPECT_EQ(map.strides[0], 256);
}

TEST_F(MockDriver, AGraphOwnsItsScratchMemory) {
  const Program program = probe("sm_90a", true);
  const Launcher launch = just_in_time(program);
  const auto scratch = [&](CUstream stream) {
    return record(program, [&] { launch(TensorView(base, f16, {100, 8}), {.stream = stream}); }).parameter<void*>(8);
  };
  const auto capture = [&](CUgraph* graph) {
    cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    void* used = scratch(stream_);
    EXPECT_EQ(scratch(stream_), used) << "launches on one stream share it";
    EXPECT_NE(scratch(nullptr), used);
    {
      const Array held = Device::gpu().temporary(f32, {8}, stream_);
      EXPECT_NE(scratch(stream_), held.data());
    }
    EXPECT_EQ(mock::state().stream_allocations, 0);
    cuStreamEndCapture(stream_, graph);
    return used;
  };
  std::array<CUgraph, 2> graphs{};
  void* first = capture(graphs.data());
  EXPECT_NE(capture(&graphs[1]), first);
  cuGraphDestroy(graphs[0]);
  const int allocations = mock::state().allocations;
  EXPECT_EQ(capture(graphs.data()), first);
  EXPECT_EQ(mock::state().allocations, allocations);
  for (CUgraph graph : graphs) cuGraphDestroy(graph);
}

}  // namespace
}  // namespace kiln::testing_host
