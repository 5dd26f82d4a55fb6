#include "machine.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "require.h"

namespace llama {

// The driver is loaded at run time, so that the program builds and starts where there is none.
template <class... Types>
int Machine::try_call(const char* name, Types... arguments) const {
  constexpr int not_found = 500;
  const auto function = reinterpret_cast<int (*)(Types...)>(::dlsym(driver_, name));
  return function != nullptr ? function(arguments...) : not_found;
}

template <class... Types>
void Machine::call(const char* name, Types... arguments) const {
  const int status = try_call(name, arguments...);
  const char* text = "unknown error";
  if (status != 0) try_call("cuGetErrorString", status, &text);
  require(status == 0, "{} failed: {}", name, text != nullptr ? text : "unknown error");
}

Machine::Machine(bool is_gpu) {
  if (!is_gpu) return;
  driver_ = ::dlopen("libcuda.so.1", RTLD_NOW);
  require(driver_ != nullptr, "there is no CUDA driver");
  void* context = nullptr;
  call("cuInit", 0);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
  call("cuStreamCreate", &stream_, 0);
}

void* Machine::allocate_bytes(std::size_t bytes) {
  void* data = nullptr;
  if (is_gpu()) {
    call("cuMemAlloc_v2", &data, bytes);
    memory_.emplace_back(data, [this](void* old) { try_call("cuMemFree_v2", old); });
    call("cuMemsetD8Async", data, 0, bytes, stream_);
    return data;
  }
  constexpr std::size_t alignment = 256;
  std::size_t room = bytes + alignment;
  data = memory_.emplace_back(std::calloc(room, 1), std::free).get();
  require(data != nullptr, "there is no memory for {} more bytes", bytes);
  return std::align(alignment, bytes, data, room);
}

void Machine::copy(void* to, const void* from, std::size_t bytes) const {
  if (is_gpu()) {
    call("cuMemcpyAsync", to, from, bytes, stream_);
  } else {
    std::memcpy(to, from, bytes);
  }
  wait();
}

void Machine::wait() const {
  if (is_gpu()) call("cuStreamSynchronize", stream_);
}

std::function<void()> Machine::record(std::function<void()> launches) const {
  if (!is_gpu()) return launches;
  void *graph = nullptr, *executable = nullptr;
  call("cuStreamBeginCapture_v2", stream_, 0);
  launches();
  call("cuStreamEndCapture", stream_, &graph);
  call("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  call("cuGraphDestroy", graph);
  const std::shared_ptr<void> owner(executable, [this](void* old) { try_call("cuGraphExecDestroy", old); });
  return [this, owner] { call("cuGraphLaunch", owner.get(), stream_); };
}

}  // namespace llama
