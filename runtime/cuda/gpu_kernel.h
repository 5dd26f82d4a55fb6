// One compiled variant on the GPU: its function in each context, and its launch.
#pragma once

#include <mutex>

#include "runtime/cuda/context.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/launch/plan.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::runtime::cuda {

/// A target's name taken apart: "sm_90a" is 90 and 'a'.
struct ArchName {
  int version = 0;
  char suffix = 0;

  explicit ArchName(const std::string& arch);
};

/// Throws `Error` unless code for `arch` runs on `gpu`.
void require_runnable(const std::string& arch, const Gpu& gpu);

/// Encodes tensor maps in a context, which must be current. Each thread remembers its latest ones.
class DriverEncoder final : public MapEncoder {
 public:
  explicit DriverEncoder(Context& context) : context_(context) {}

  std::uint64_t zeros() override { return context_.zeros(); }
  std::uint64_t last_words() override { return context_.last_words(); }
  void encode(const PlainTensorMap& plain, EncodedMap& encoded) override;

 private:
  Context& context_;
};

class GpuKernel {
 public:
  struct Loaded {
    const Context* context;
    Handle function;
    std::int64_t resident_blocks;
  };

  /// Both must outlive it.
  GpuKernel(const Plan& plan, const Binary& binary) : plan_(plan), binary_(binary) {}

  /// Loads the code at the first call for each context, which must be current. A stream may be capturing.
  const Loaded& load(Context& context);
  /// Queues the kernel, after zeroing the workspaces that ask for it. The plan has evaluated `frame`.
  void launch(Context& context, Frame& frame, const LaunchOptions& options);

 private:
  const Plan& plan_;
  const Binary& binary_;
  Mutex mutex_;
  GrowingList<Loaded> loaded_;
};

/// The driver's numbers for a tensor map's element, swizzle and L2 promotion.
int map_type_code(int element_bytes, DType added);
int map_swizzle_code(int swizzle_bytes);
constexpr int map_promotion_code(bool is_stored) { return is_stored ? 0 : 3; }  // none, or 256 bytes

}  // namespace kiln::runtime::cuda
