// What stands behind a `Device`.
#pragma once

#include <kiln/device.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "runtime/cuda/context.h"
#include "runtime/launch/binder.h"

namespace kiln::jit {

/// There is one for each set of options, and it lasts until the process ends.
class Backend {
 public:
  Device::Kind kind = Device::Kind::emulator;
  DeviceOptions options;  // with `arch` and `sm_count` filled in
  std::string name;
  std::uint64_t id = 0;

  /// Throws `Error` for a missing GPU or options that do not suit the device.
  static const Backend& get(Device::Kind kind, const DeviceOptions& options);
};

/// One call's stay on a device. On a GPU it holds a current context.
class Visit {
 public:
  explicit Visit(const Backend& backend) : site_{Memory::host, -1, backend.options.sm_count} {
    if (backend.kind != Device::Kind::gpu) return;
    context_ = &scope_.emplace(backend.options.gpu_index).context();
    site_ = {Memory::gpu, context_->gpu().index, context_->gpu().sm_count};
  }

  const runtime::Site& site() const { return site_; }
  /// Null on the CPU.
  runtime::cuda::Context* context() const { return context_; }

 private:
  std::optional<runtime::cuda::ContextScope> scope_;
  runtime::cuda::Context* context_ = nullptr;
  runtime::Site site_;
};

}  // namespace kiln::jit
