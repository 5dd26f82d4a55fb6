// Chooses and describes devices.
#include <fmt/format.h>
#include <kiln/device.h>

#include <map>
#include <mutex>
#include <tuple>

#include "compiler/jit/backend.h"
#include "compiler/jit/dispatcher.h"
#include "compiler/targets/target.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/emulator/emulator.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/system.h"

namespace kiln {
namespace cuda = runtime::cuda;
namespace {

constexpr int oldest_gpu = 75;

jit::Backend make_backend(Device::Kind kind, DeviceOptions options, const cuda::Gpu* gpu) {
  if (options.sm_count < 0) throw Error({}, fmt::format("a device cannot have {} SMs", options.sm_count));
  if (gpu != nullptr && gpu->version < oldest_gpu) {
    throw Error(
        {}, fmt::format("there is no usable GPU: {} is sm_{}, and Kiln needs sm_75 or later", gpu->name, gpu->version),
        "use the emulator");
  }
  if (options.arch.empty())
    options.arch = gpu == nullptr || gpu->version == 90 ? "sm_90a" : fmt::format("sm_{}", gpu->version);
  compiler::Target::named(options.arch);
  if (gpu != nullptr) {
    cuda::require_runnable(options.arch, *gpu);
    options.sm_count = gpu->sm_count;
    return {kind, options, gpu->name};
  }
  if (options.sm_count == 0) options.sm_count = runtime::emulator_sm_count;
  return {kind, options, kind == Device::Kind::emulator ? "emulator" : "reference"};
}

}  // namespace

const jit::Backend& jit::Backend::get(Device::Kind kind, const DeviceOptions& options) {
  using Key =
      std::tuple<Device::Kind, const cuda::Gpu*, std::string, int, int, DeviceOptions::Completion, std::uint64_t>;
  static runtime::Mutex mutex;
  const std::scoped_lock lock(mutex);
  static auto& backends = *new std::map<Key, Backend>;
  static const std::string default_arch = runtime::environment("KILN_ARCH");

  DeviceOptions wanted = options;
  if (wanted.arch.empty()) wanted.arch = default_arch;
  const cuda::Gpu* gpu = kind == Device::Kind::gpu ? &cuda::find_gpu(wanted.gpu_index) : nullptr;
  const Key key = {kind, gpu, wanted.arch, wanted.gpu_index, wanted.sm_count, wanted.completion, wanted.seed};
  if (const auto found = backends.find(key); found != backends.end()) return found->second;
  Backend backend = make_backend(kind, wanted, gpu);
  backend.id = backends.size() + 1;
  return backends.emplace(key, std::move(backend)).first->second;
}

bool Device::has_gpu() {
  const runtime::ForkGuard guard;
  try {
    return cuda::find_gpu(-1).version >= oldest_gpu;
  } catch (const Error&) {
    return false;
  }
}

Device Device::best(const DeviceOptions& options) {
  const std::string chosen = runtime::environment("KILN_DEVICE");
  if (!chosen.empty() && chosen != "best") return named(chosen, options);
  return has_gpu() ? gpu(options) : emulator(options);
}

Device Device::gpu(const DeviceOptions& options) { return Device(&jit::Backend::get(Kind::gpu, options)); }
Device Device::emulator(const DeviceOptions& options) { return Device(&jit::Backend::get(Kind::emulator, options)); }
Device Device::reference(const DeviceOptions& options) { return Device(&jit::Backend::get(Kind::reference, options)); }

Device Device::named(std::string_view name, const DeviceOptions& options) {
  if (name == "best") return best(options);
  if (name == "gpu") return gpu(options);
  if (name == "emulator") return emulator(options);
  if (name == "reference") return reference(options);
  throw Error({}, fmt::format("there is no device named '{}'", name), "use gpu, emulator, reference or best");
}

Device Device::of(const TensorView& view) {
  return view.memory() == Memory::host ? emulator() : gpu({.gpu_index = view.gpu_index()});
}

Device::Kind Device::kind() const { return backend_->kind; }
Memory Device::memory() const { return kind() == Kind::gpu ? Memory::gpu : Memory::host; }
const std::string& Device::arch() const { return backend_->options.arch; }
int Device::sm_count() const { return backend_->options.sm_count; }
const std::string& Device::name() const { return backend_->name; }
std::uint64_t Device::id() const { return backend_->id; }

std::string Device::description() const {
  if (kind() == Kind::reference) return "reference interpreter on the CPU";
  return fmt::format("{}{} ({}, {} SMs)", name(), kind() == Kind::emulator ? " on the CPU" : "", arch(), sm_count());
}

Function Device::compile(const Kernel& kernel, const CompileOptions& options) const {
  if (!options.operands.empty()) {
    throw Error({}, "Device::compile finds the operands' facts at each call, so it takes none",
                "use Device::compile_fixed for one variant");
  }
  return Function(std::make_shared<jit::Dispatcher>(*backend_, kernel, options, false));
}

Function Device::compile_fixed(const Kernel& kernel, const CompileOptions& options) const {
  return Function(std::make_shared<jit::Dispatcher>(*backend_, kernel, options, true));
}

void Device::synchronize() const {
  const jit::Visit visit(*backend_);
  if (visit.context() != nullptr) cuda::check(cuda::driver().synchronize_context(), "finish the queued work");
}

void Device::synchronize(Stream stream) const {
  const jit::Visit visit(*backend_);
  if (visit.context() != nullptr) cuda::check(cuda::driver().synchronize_stream(stream), "finish the queued work");
}

}  // namespace kiln
