// GPUs, and what Kiln keeps for each CUDA context. Both last until the process ends.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/scratch.h"
#include "runtime/support/fork_gate.h"

namespace kiln::runtime::cuda {

struct Gpu {
  int index = 0, device = 0;
  int version = 0;  // 90 for compute capability 9.0
  int sm_count = 0, shared_per_block = 0;
  bool has_memory_pools = false;
  std::string name;
};

/// GPU `index`; for -1, that of the current context, or else the first. It makes no context. Throws `Error`.
const Gpu& find_gpu(int index);

class Context {
 public:
  Context(Handle handle, unsigned long long id, const Gpu& gpu) : handle_(handle), id_(id), gpu_(gpu), scratch_(gpu) {}

  Handle handle() const { return handle_; }
  /// Unlike a handle, it is not reused after a context is destroyed or reset.
  unsigned long long id() const { return id_; }
  const Gpu& gpu() const { return gpu_; }
  ScratchPool& scratch() { return scratch_; }

  /// The module of a cubin or of PTX. Each is loaded once and never unloaded, since a CUDA graph may refer to it.
  Handle module(const std::string& image, const std::string& name);
  /// The address of 256 bytes of zeros.
  Address zeros();
  /// See `map_last_words`.
  Address last_words();

 private:
  Handle handle_;
  unsigned long long id_;
  const Gpu& gpu_;
  ScratchPool scratch_;
  Mutex mutex_;
  std::map<std::string, Handle> modules_;  // by digest
  std::atomic<Address> zeros_ = 0, last_words_ = 0;
};

/// Makes sure of a current context. It keeps the caller's, unless `gpu_index` names another GPU, whose primary context
/// is then current until the scope ends. A thread without a context is on the first GPU, as under the CUDA runtime, so
/// only that one's primary context becomes current for good.
class ContextScope {
 public:
  explicit ContextScope(int gpu_index);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Context& context() const { return *context_; }

 private:
  const Driver& driver_ = driver();
  Context* context_ = nullptr;
  bool pushed_ = false;
};

/// Runs `release` with `context` current, unless the context is gone and its memory with it.
template <class Release>
void release_in(const Context& context, const Driver& api, Release release) noexcept {
  unsigned long long id = 0;
  Handle popped = nullptr;
  if (api.context_id(context.handle(), &id) != 0 || id != context.id() || api.push_context(context.handle()) != 0)
    return;
  const RelaxedCapture relaxed;
  release();
  api.pop_context(&popped);
}

/// A module whose one variable, `zeros`, starts as zeros without any work on a stream.
inline constexpr std::string_view zeros_ptx =
    ".version 6.3\n.target sm_75\n.address_size 64\n.visible .global .align 256 .b8 zeros[256];\n";

}  // namespace kiln::runtime::cuda
