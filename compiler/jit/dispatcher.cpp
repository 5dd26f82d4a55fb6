// The path of a call, from `Function` to a device.
#include "compiler/jit/dispatcher.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "compiler/frontend/kernel_data.h"
#include "compiler/reference/reference.h"
#include "runtime/launch/variants.h"
#include "runtime/support/host_memory.h"

namespace kiln::jit {
namespace {

using runtime::Frame;

class PlainEncoder final : public runtime::MapEncoder {
 public:
  std::uint64_t zeros() override {
    alignas(256) static constexpr std::array<std::byte, 256> bytes{};
    return reinterpret_cast<std::uintptr_t>(bytes.data());
  }
  void encode(const runtime::PlainTensorMap& plain, runtime::EncodedMap& encoded) override {
    encoded = {};
    std::memcpy(encoded.bytes.data(), &plain, sizeof plain);
  }
};

// Places the workspaces in host memory. What is not zeroed is poisoned, so that a kernel that counts on zeros shows it.
std::shared_ptr<void> place_on_host(const runtime::Binder& binder, Frame& frame, const LaunchOptions& options) {
  if (frame.workspace_bytes == 0) return nullptr;
  std::shared_ptr<void> owned =
      options.workspace == nullptr ? runtime::allocate_on_host(frame.workspace_bytes) : nullptr;
  void* base = owned ? owned.get() : options.workspace;
  std::memset(base, 0xFF, frame.workspace_bytes);
  std::memset(base, 0, frame.zeroed_bytes);
  binder.place_workspaces(reinterpret_cast<std::uintptr_t>(base), frame);
  return owned;
}

Schedule schedule_of(const Backend& backend, const CompileOptions& options, bool fixed) {
  Schedule schedule = schedule_for(backend.options.arch, options);
  if (backend.kind == Device::Kind::reference || (fixed && schedule.splits == 0)) schedule.splits = 1;
  if (backend.kind == Device::Kind::reference) schedule.dispatch = Schedule::Dispatch::automatic;
  return schedule;
}

runtime::Completion completion_of(const DeviceOptions& options) {
  switch (options.completion) {
    case DeviceOptions::Completion::early: return runtime::Completion::early;
    case DeviceOptions::Completion::late: return runtime::Completion::late;
    default: return runtime::Completion::random;
  }
}

}  // namespace

Runner::Runner(const Backend& backend, const runtime::Binder& binder, std::shared_ptr<const Compilation> compilation)
    : backend_(backend), compilation_(std::move(compilation)), plan_(binder, compilation_->program()) {
  if (backend.kind == Device::Kind::gpu) {
    gpu_ = std::make_unique<runtime::cuda::GpuKernel>(plan_, compilation_->binary());
  } else {
    emulated_ = std::make_unique<runtime::EmulatedKernel>(compilation_->program());
  }
}

void Runner::prepare(const Visit& visit) {
  if (gpu_) gpu_->load(*visit.context());
}

void Runner::run(const Visit& visit, Frame& frame, const LaunchOptions& options) {
  plan_.evaluate(frame);
  if (gpu_) {
    gpu_->launch(*visit.context(), frame, options);
  } else {
    emulate(frame, options);
  }
}

void Runner::emulate(Frame& frame, const LaunchOptions& options) const {
  const int cluster = plan_.program().cluster;
  const std::int64_t blocks =
      plan_.blocks(frame, std::max(backend_.options.sm_count / cluster, 1) * std::int64_t{cluster});
  if (blocks <= 0) return;
  const std::shared_ptr<void> workspace = place_on_host(plan_.binder(), frame, options);
  PlainEncoder encoder;
  runtime::Parameters parameters;
  const std::span<void*> pointers = plan_.marshal(frame, encoder, parameters);
  emulated_->launch(pointers, blocks, plan_.binder().call_of(frame),
                    {.completion = completion_of(backend_.options), .seed = backend_.options.seed});
}

Dispatcher::Dispatcher(const Backend& backend, Kernel kernel, CompileOptions options, bool fixed)
    : backend_(backend),
      kernel_(std::move(kernel)),
      options_(std::move(options)),
      binder_(runtime::scheduled(compiler::signature_of(kernel_), schedule_of(backend, options_, fixed)),
              schedule_of(backend, options_, fixed)) {
  if (fixed) fixed_ = fixed_variant(signature(), options_);
}

void Dispatcher::bind(Args arguments, const Visit& visit, Frame& frame) const {
  binder_.bind(arguments, visit.site(), frame);
  if (fixed_) runtime::require_fit(binder_, frame, *fixed_);
}

runtime::Variant Dispatcher::variant_for(const Frame& frame) const {
  return fixed_ ? *fixed_ : runtime::CallFacts(binder_, frame).variant();
}

Runner& Dispatcher::runner_for(const Frame& frame) {
  const runtime::CallFacts facts(binder_, frame);
  const auto serves = [&](const Runner& runner) { return fixed_ || facts.served_by(runner.variant()); };
  if (Runner* known = runners_.find(serves)) return *known;
  // The lock is not held while compiling, so that threads with different variants do not wait for each other.
  auto compilation = compile_variant(kernel_.mlir(), backend_.options.arch, variant_for(frame), options_);
  if (backend_.kind == Device::Kind::gpu) compilation->binary();
  const std::scoped_lock lock(mutex_);
  Runner* known = runners_.find(serves);
  return known != nullptr ? *known : runners_.add(backend_, binder_, std::move(compilation));
}

void Dispatcher::interpret(Frame& frame, const LaunchOptions& options) const {
  runtime::settle_strides(binder_, variant_for(frame), frame);
  const std::shared_ptr<void> workspace = place_on_host(binder_, frame, options);
  compiler::run_reference(kernel_, binder_.call_of(frame));
}

void Dispatcher::launch(Args arguments, const LaunchOptions& options) {
  const Visit visit(backend_);
  Frame frame;
  bind(arguments, visit, frame);
  if (frame.empty_grid) return;
  if (frame.workspace_bytes > 0 && options.workspace != nullptr) binder_.check_workspace(options, frame);
  if (backend_.kind == Device::Kind::reference) {
    interpret(frame, options);
  } else {
    runner_for(frame).run(visit, frame, options);
  }
}

void Dispatcher::prepare(Args arguments) {
  const Visit visit(backend_);
  Frame frame;
  bind(arguments, visit, frame);
  if (!frame.empty_grid && backend_.kind != Device::Kind::reference) runner_for(frame).prepare(visit);
}

std::size_t Dispatcher::check(Args arguments) const {
  const Visit visit(backend_);
  Frame frame;
  bind(arguments, visit, frame);
  const runtime::CallFacts checked(binder_, frame);
  return frame.workspace_bytes;
}

bool Dispatcher::is_wide(Args arguments) const {
  Frame frame;
  bind(arguments, Visit(backend_), frame);
  return frame.wide;
}

std::optional<std::pair<runtime::Call, runtime::Variant>> Dispatcher::bound(Args arguments) const {
  Frame frame;
  bind(arguments, Visit(backend_), frame);
  if (frame.empty_grid) return std::nullopt;
  return std::pair(binder_.call_of(frame), variant_for(frame));
}

Compiled Dispatcher::compiled(Args arguments) const {
  const Visit visit(backend_);
  Frame frame;
  bind(arguments, visit, frame);
  return Compiled(compile_variant(kernel_.mlir(), backend_.options.arch, variant_for(frame), options_));
}

}  // namespace kiln::jit

namespace kiln {

void Function::launch(Args arguments, const LaunchOptions& options) const { dispatcher_->launch(arguments, options); }
std::size_t Function::workspace_bytes(Args arguments) const { return dispatcher_->check(arguments); }
void Function::prepare(Args arguments) const { dispatcher_->prepare(arguments); }
Compiled Function::compiled(Args arguments) const { return dispatcher_->compiled(arguments); }
const std::string& Function::name() const { return dispatcher_->signature().name; }
int Function::variant_count() const { return dispatcher_->variant_count(); }

std::string Function::why_not(Args arguments) const {
  try {
    dispatcher_->check(arguments);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace kiln
