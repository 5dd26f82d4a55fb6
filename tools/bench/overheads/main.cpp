// Measures what Kiln adds on the host: to a compile, to a hit in the disk cache, and to a launch.
//
// usage: kiln-overheads [ARCH]. The exit status is 1 if a figure misses its limit.
#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/compilation.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/support/system.h"

namespace {

using namespace kiln;
namespace cuda = runtime::cuda;

// The tiles of a tuned GEMM, as far as the target's shared memory holds them.
Kernel matmul(const std::string& arch) {
  const int width = arch == "sm_90a" ? 256 : 128, stages = arch == "sm_90a" ? 4 : 2;
  return kernel("matmul", [&] {
    const Value m = dim("M"), n = dim("N"), k = dim("K");
    const Tensor a = input("A", f16, {m, k});
    const Tensor b = input("B", f16, {n, k});
    const Tensor c = output("C", f16, {m, n});
    auto [bx, by] = grid({ceil_div(n, width), ceil_div(m, 128)}, 256);
    const Tile a_tile = alloc_shared(f16, {128, 64}), b_tile = alloc_shared(f16, {width, 64});
    const Tile sums = fragment(f32, {128, width});
    clear(sums);
    for (const Value step : pipelined(ceil_div(k, 64), stages)) {
      copy(a.at(by * 128, step * 64), a_tile);
      copy(b.at(bx * width, step * 64), b_tile);
      gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    copy(sums, c.at(by * 128, bx * width));
  });
}

template <class Action>
double microseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

bool verdict(const char* what, double value, double limit, const char* unit) {
  fmt::print("  {}: {:.3f}{} (limit {}{}) {}\n", what, value, unit, limit, unit, value <= limit ? "ok" : "MISSED");
  return value <= limit;
}

// Each round starts from empty caches. Kiln's share is tracing, the passes and storing their output.
bool measure_compiling(const std::string& arch) {
  std::vector<double> own, nvrtc, hit;
  for (int round = 0; round < 7; ++round) {
    const runtime::TemporaryFolder cache;
    ::setenv("KILN_CACHE_DIR", cache.path().c_str(), 1);
    jit::clear_memory_cache();
    own.push_back(microseconds([&] { compile(matmul(arch), arch); }));
    const Compiled compiled = compile(matmul(arch), arch);
    nvrtc.push_back(microseconds([&] { compiled.cubin(); }));
    jit::clear_memory_cache();
    hit.push_back(microseconds([&] { compile(matmul(arch), arch).cubin(); }));
  }
  ::setenv("KILN_CACHE_MB", "0", 1);
  fmt::print(
      "compile for {}: Kiln {:.1f} ms, NVRTC {:.1f} ms, disk hit {:.2f} ms (first in the process: {:.1f} and {:.1f} "
      "ms)\n",
      arch, median(own) / 1e3, median(nvrtc) / 1e3, median(hit) / 1e3, own[0] / 1e3, nvrtc[0] / 1e3);
  const bool cold = verdict("Kiln over NVRTC", median(own) / median(nvrtc), 0.1, "");
  return verdict("disk hit over cold compile", median(hit) / (median(own) + median(nvrtc)), 0.02, "") && cold;
}

// The bare launch gets the same function, grid and parameters, made ready beforehand.
bool measure_launching(const Device& device) {
  const Kernel traced = matmul(device.arch());
  const Function function = device.compile(traced);
  const Array a = device.array(f16, {128, 64}), b = device.array(f16, {256, 64}), c = device.array(f16, {128, 256});
  const Compiled compiled = function.compiled({a, b, c});
  const runtime::Program& program = compiled.compilation().program();

  const cuda::ContextScope scope(-1);
  const runtime::Binder binder(compiler::signature_of(traced));
  const runtime::Plan plan(binder, program);
  cuda::GpuKernel gpu_kernel(plan, compiled.compilation().binary());
  const cuda::GpuKernel::Loaded& loaded = gpu_kernel.load(scope.context());
  runtime::Frame frame;
  binder.bind({a, b, c}, {Memory::gpu, a.gpu_index(), device.sm_count()}, frame);
  plan.evaluate(frame);
  cuda::DriverEncoder encoder(scope.context());
  runtime::Parameters parameters;
  void** pointers = plan.marshal(frame, encoder, parameters).data();
  const auto blocks = static_cast<unsigned>(plan.blocks(frame, loaded.resident_blocks));
  auto* launch_kernel =
      reinterpret_cast<int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
                               void**, void**)>(::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));

  Stream stream = nullptr;
  cuda::check(cuda::driver().create_stream(&stream, 1), "make a stream");
  // A batch is too short to fill the driver's queue, so the GPU's speed does not count.
  const auto per_launch = [&](const auto& launch) {
    constexpr int batch = 100;
    device.synchronize();
    return microseconds([&] {
             for (int i = 0; i < batch; ++i) launch();
           }) /
           batch;
  };
  std::vector<double> bare, ours;
  for (int round = 0; round < 201; ++round) {
    bare.push_back(per_launch([&] {
      cuda::check(launch_kernel(loaded.function, blocks, 1, 1, program.threads, 1, 1, program.shared_bytes, stream,
                                pointers, nullptr),
                  "launch");
    }));
    ours.push_back(per_launch([&] { function.launch({a, b, c}, {.stream = stream}); }));
  }
  device.synchronize();
  cuda::driver().destroy_stream(stream);
  fmt::print("launch on {}: Kiln {:.3f} us, cuLaunchKernel {:.3f} us\n", device.description(), median(ours),
             median(bare));
  return verdict("added to a launch", median(ours) - median(bare), 1, " us");
}

}  // namespace

int main(int argc, char** argv) try {
  const Device device = Device::best({.arch = argc > 1 ? argv[1] : ""});
  const bool compiling = measure_compiling(device.arch());
  if (device.kind() == Device::Kind::gpu) return measure_launching(device) && compiling ? 0 : 1;
  fmt::print("launch: not measured, since there is no GPU\n");
  return compiling ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
