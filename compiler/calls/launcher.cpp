#include <kiln/ops/define/launcher.h>

#include <fmt/format.h>
#include <kiln/tune.h>

#include <algorithm>
#include <cstdint>

#include "compiler/calls/entry.h"
#include "compiler/calls/stand_ins.h"
#include "compiler/jit/tuner.h"
#include "compiler/targets/target.h"

namespace kiln::ops {
namespace {

constexpr std::size_t workspace_alignment = 256;

Device device_for(std::string_view name, const CallOptions& options, const TensorView& out) {
  const Configuration* fixed = options.configuration;
  if (fixed == nullptr) return options.device ? *options.device : Device::of(out);
  const auto refuse = [&](const std::string& why) {
    return Error({}, fmt::format("{} cannot use the configuration '{}': {}", name, fixed->name(), why));
  };
  if (fixed->operator_name() != name) throw refuse("it is another operator's");
  if (options.params) throw refuse("it makes every choice, so the call cannot have params");
  if (options.device && *options.device != fixed->device())
    throw refuse("it is for the " + fixed->device().description());
  return fixed->device();
}

Args with_tensors(Args arguments, const Hooks& hooks, std::vector<Arg>& storage) {
  if (hooks[0].tensors().empty() && hooks[1].tensors().empty()) return arguments;
  storage.assign(arguments.begin(), arguments.end());
  for (const CheckedHook& hook : hooks) std::ranges::copy(hook.tensors(), std::back_inserter(storage));
  return storage;
}

}  // namespace

Machine Machine::of(const Device& device) {
  const compiler::Target target = compiler::Target::named(device.arch());
  return {target.version, target.has_wgmma, device.sm_count(), target.shared_per_block, target.shared_per_sm};
}

Launcher::Launcher(std::string_view name, const CallOptions& options, const TensorView& out, bool tuned)
    : name_(name),
      options_(options),
      device_(device_for(name, options, out)),
      machine_(Machine::of(device_)),
      tuned_(tuned) {
  if (options.plan != nullptr) *options.plan = {};
}

Settings Launcher::choose(Settings choices, Args key) {
  if (options_.configuration != nullptr) {
    choices.override_with(options_.configuration->entry().choices(), "the configuration");
  } else if (options_.params) {
    choices.override_with(*options_.params, "params");
  } else if (tuned_ && (record_ = jit::find_record(TuningRecord::Owner::op, device_, name_, key))) {
    choices.override_with(record_->params, "the tuning record");
  }
  if (options_.plan != nullptr) {
    options_.plan->params = choices.params();
    options_.plan->shape = shape_key(key);
    options_.plan->takes_records = tuned_;
  }
  return choices;
}

void Launcher::launch(KernelMaker make, const Settings& settings, Args own, const Hooks& hooks) {
  if (options_.configuration != nullptr && (hooks[0] || hooks[1]))
    throw Error({}, fmt::format("{} cannot take both a configuration and a hook", name_),
                "give the configuration's params instead");
  std::vector<Arg> storage;
  const Args arguments = with_tensors(own, hooks, storage);
  const Function& function = options_.configuration != nullptr
                                 ? options_.configuration->entry().function_for(make, settings, arguments)
                                 : memoized(device_, make, settings, hooks);
  if (options_.plan != nullptr || !runs()) note_workspace(temporary_bytes_ + function.workspace_bytes(arguments));
  if (options_.plan != nullptr) options_.plan->launches.push_back({function, {arguments.begin(), arguments.end()}});
  if (runs()) {
    LaunchOptions rest = {options_.stream};
    if (options_.workspace != nullptr) {
      rest.workspace = static_cast<std::byte*>(options_.workspace) + temporary_bytes_;
      rest.workspace_bytes = options_.workspace_bytes - temporary_bytes_;
    }
    function.launch(arguments, rest);
  } else if (options_.action == Action::prepare) {
    function.prepare(arguments);
  } else if (options_.action == Action::inspect && options_.plan != nullptr) {
    options_.plan->kernels.push_back(function.compiled(arguments));
  }
}

void Launcher::check(KernelMaker make, const Settings& settings, Args arguments, const Hooks& hooks) const {
  std::vector<Arg> storage;
  memoized(device_, make, settings, hooks).workspace_bytes(with_tensors(arguments, hooks, storage));
}

bool Launcher::may_touch_memory() const {
  if (options_.plan != nullptr) options_.plan->needs_host = true;
  return runs();
}

TensorView Launcher::temporary(DType type, const Sizes& extents) {
  std::size_t bytes = 1;
  for (int axis = 0; axis < extents.size(); ++axis) {
    bytes *= axis + 1 < extents.size() ? extents[axis] : (extents[axis] * bit_width(type) + 7) / 8;
  }
  if (extents.size() == 0) bytes = sizeof(double);
  const std::size_t offset = temporary_bytes_;
  temporary_bytes_ += (bytes + workspace_alignment - 1) / workspace_alignment * workspace_alignment;
  note_workspace(temporary_bytes_);
  const auto address = runs() ? reinterpret_cast<std::uintptr_t>(options_.workspace) : stand_in_workspace;
  if (runs() && address != 0 && (options_.workspace_bytes < temporary_bytes_ || address % workspace_alignment != 0)) {
    throw Error({},
                fmt::format("the workspace of {} must have at least {} bytes and be aligned to {}, but has {} at {}",
                            name_, temporary_bytes_, workspace_alignment, options_.workspace_bytes, options_.workspace),
                "the call's plan gives the size");
  }
  const TensorView made = address == 0
                              ? temporaries_.emplace_back(device_.temporary(type, extents, options_.stream))
                              : TensorView(reinterpret_cast<void*>(address + offset), type, extents, device_.memory());
  if (options_.plan != nullptr) options_.plan->temporaries.push_back({made.data(), bytes});
  return made;
}

void Launcher::set_record_aside(const Error& error) const { jit::set_aside(*record_, error); }

void Launcher::note_workspace(std::size_t bytes) const {
  if (options_.plan != nullptr) options_.plan->workspace_bytes = std::max(options_.plan->workspace_bytes, bytes);
}

}  // namespace kiln::ops
