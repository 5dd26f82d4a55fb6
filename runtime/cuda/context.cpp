// Finds the caller's context, and loads modules into it.
#include "runtime/cuda/context.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/cuda/last_words.h"
#include "runtime/launch/rules.h"
#include "runtime/support/digest.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::runtime::cuda {
namespace {

Gpu describe_gpu(int index) {
  const Driver& api = driver();
  Gpu gpu;
  gpu.index = index;
  check(api.device(&gpu.device, index), "open a GPU");
  const auto attribute = [&](Attribute which) {
    int value = 0;
    check(api.device_attribute(&value, which, gpu.device), "describe a GPU");
    return value;
  };
  gpu.version = attribute(Attribute::major) * 10 + attribute(Attribute::minor);
  gpu.sm_count = attribute(Attribute::sm_count);
  gpu.shared_per_block = attribute(Attribute::shared_per_block);
  gpu.has_memory_pools = attribute(Attribute::memory_pools) != 0;
  std::array<char, 256> name{};
  check(api.device_name(name.data(), name.size() - 1, gpu.device), "name a GPU");
  gpu.name = name.data();
  return gpu;
}

struct Registry {
  std::vector<Gpu> gpus;
  Mutex mutex;
  GrowingList<Context> contexts;
  std::map<int, Handle> primaries;

  Registry() {
    int count = 0;
    check(driver().device_count(&count), "count the GPUs");
    for (int index = 0; index < count; ++index) gpus.push_back(describe_gpu(index));
  }
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

// `handle` is current.
Context& context_of(Handle handle, const Driver& api) {
  unsigned long long id = 0;
  check(api.context_id(handle, &id), "use the current context");
  Registry& all = registry();
  const auto same = [&](const Context& context) { return context.id() == id; };
  if (Context* known = all.contexts.find(same)) return *known;

  int device = 0;
  check(api.context_device(&device), "find the current context's GPU");
  const auto gpu = std::ranges::find(all.gpus, device, &Gpu::device);
  if (gpu == all.gpus.end()) throw InternalError("the current context is on an unknown GPU");
  const std::scoped_lock lock(all.mutex);
  Context* known = all.contexts.find(same);
  return known != nullptr ? *known : all.contexts.add(handle, id, *gpu);
}

// It is retained once, and again if somebody has reset it.
Handle primary_context(const Gpu& gpu, const Driver& api) {
  const std::scoped_lock lock(registry().mutex);
  Handle& primary = registry().primaries[gpu.index];
  if (unsigned long long id = 0; primary == nullptr || api.context_id(primary, &id) != 0) {
    const RelaxedCapture relaxed;
    check(api.retain_primary_context(&primary, gpu.device), "make a context");
  }
  return primary;
}

}  // namespace

const Gpu& find_gpu(int index) {
  const Driver& api = driver();
  const std::vector<Gpu>& gpus = registry().gpus;
  if (int device = 0; index == -1) {
    // Asking for the device without a context is an error that compute-sanitizer reports.
    Handle context = nullptr;
    const bool has_context = api.current_context(&context) == 0 && context != nullptr;
    const auto current =
        has_context && api.context_device(&device) == 0 ? std::ranges::find(gpus, device, &Gpu::device) : gpus.begin();
    if (current != gpus.end()) return *current;
    throw Error({}, "there is no usable GPU: the driver sees none", "check CUDA_VISIBLE_DEVICES, or use the emulator");
  }
  if (index < 0 || index >= static_cast<int>(gpus.size())) {
    throw Error({}, fmt::format("there is no GPU {}: the driver sees {}", index, gpus.size()));
  }
  return gpus[index];
}

Handle Context::module(const std::string& image, const std::string& name) {
  const std::string key = sha256(image);
  const std::scoped_lock lock(mutex_);
  if (const auto found = modules_.find(key); found != modules_.end()) return found->second;

  std::array<char, 4096> log{};
  std::array<int, 2> options = {5, 6};  // CU_JIT_ERROR_LOG_BUFFER and its size
  std::array<void*, 2> values = {log.data(), as_pointer(log.size() - 1)};
  Handle module = nullptr;
  const RelaxedCapture relaxed;
  const Result result = driver().load_module(&module, image.c_str(), options.size(), options.data(), values.data());
  if (result != 0) {
    fail(result, "load " + name,
         result == unsupported_ptx_version
             ? "the driver is older than NVRTC: update it, or set KILN_NVRTC to an older NVRTC"
             : log.data());
  }
  return modules_[key] = module;
}

Address Context::zeros() {
  if (const Address known = zeros_; known != 0) return known;
  const RelaxedCapture relaxed;
  Address address = 0;
  std::size_t bytes = 0;
  check(
      driver().module_global(&address, &bytes, module(std::string(zeros_ptx), "a stand-in for empty tensors"), "zeros"),
      "find the stand-in for empty tensors");
  return zeros_ = address;
}

Address Context::last_words() {
  const Address known = last_words_;
  return known != 0 ? known : last_words_ = map_last_words();
}

ContextScope::ContextScope(int gpu_index) {
  Handle handle = nullptr;
  check(driver_.current_context(&handle), "find the current context");
  if (handle == nullptr && gpu_index <= 0) {
    handle = primary_context(find_gpu(0), driver_);
    check(driver_.set_context(handle), "make a context current");
  }
  if (handle != nullptr) {
    context_ = &context_of(handle, driver_);
    if (gpu_index < 0 || context_->gpu().index == gpu_index) return;
  }

  handle = primary_context(find_gpu(gpu_index), driver_);
  check(driver_.push_context(handle), "make a context current");
  try {
    context_ = &context_of(handle, driver_);
  } catch (...) {
    driver_.pop_context(&handle);
    throw;
  }
  pushed_ = true;
}

ContextScope::~ContextScope() {
  if (Handle popped = nullptr; pushed_) driver_.pop_context(&popped);
}

}  // namespace kiln::runtime::cuda
