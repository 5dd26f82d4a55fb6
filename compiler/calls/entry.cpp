#include "compiler/calls/entry.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "compiler/calls/registry.h"
#include "compiler/calls/stand_ins.h"
#include "compiler/frontend/kernel_data.h"
#include "runtime/launch/tape.h"

namespace kiln::ops::detail {
namespace {

int unit_axis_of(const OperandSpec& spec) {
  return spec.unit_axis == OperandFacts::last_axis ? spec.sample.size() - 1 : spec.unit_axis;
}

// Such as "gemm(a: f16[.1], b: f16[1.], out: f16[.1]@2) block_m=64": "1" marks the axis of stride 1.
std::string name_of(const std::string& operator_name, const Description& description) {
  std::vector<std::string> operands;
  for (const OperandSpec& spec : description.operands) {
    std::string axes(spec.sample.size(), '.');
    if (unit_axis_of(spec) >= 0) axes.at(unit_axis_of(spec)) = '1';
    operands.push_back(fmt::format("{}: {}{}[{}]{}", spec.name, spec.is_list ? "list of " : "", dtype_name(spec.type),
                                   axes, spec.alignment == 16 ? "" : fmt::format("@{}", spec.alignment)));
  }
  std::string name = fmt::format("{}({})", operator_name, fmt::join(operands, ", "));
  for (const Params* params : {&description.keywords, &description.params}) {
    for (const Param& param : params->given()) name += fmt::format(" {}={}", param.name, param.text);
  }
  return name;
}

// A view with the least alignment that `spec` allows, at an address where there is no memory.
Operand stand_in(const OperandSpec& spec, int number, Memory memory) {
  const int unit = unit_axis_of(spec), bits = bit_width(spec.type), bytes = std::max(spec.alignment, bits / 8);
  const std::int64_t step = bytes * 8 / bits;
  Sizes strides = spec.sample;
  // Rows are padded, so that no other axis has stride 1 where they hold one element.
  std::int64_t stride = ((unit >= 0 ? spec.sample[unit] / step : 0) + 2) * step;
  for (int axis = strides.size() - 1; axis >= 0; --axis) {
    strides[axis] = axis == unit ? 1 : std::exchange(stride, stride * spec.sample[axis]);
  }
  const TensorView whole(static_cast<std::byte*>(stand_in_address(number)) + bytes, spec.type, spec.sample, strides,
                         memory);
  if (!spec.is_list) return {spec.name, whole};
  std::vector<TensorView> members;
  for (int member = 0; member < whole.extent(0); ++member) members.push_back(whole.indexed(0, member));
  return {spec.name, std::move(members)};
}

// Empty if `given` is as `spec` says.
std::string misfit(const OperandSpec& spec, const Operand& given) {
  if (given.is_list != spec.is_list)
    return fmt::format("'{}' must be {}", spec.name, spec.is_list ? "a list" : "one tensor");
  OperandFacts facts = spec.facts();
  if (spec.is_list && facts.unit_axis > 0) --facts.unit_axis;
  const int rank = spec.sample.size() - int{spec.is_list};
  for (const TensorView& view : given.members) {
    if (spec.is_list) facts.name = fmt::format("{}[{}]", spec.name, &view - given.members.data());
    if (view.dtype() != spec.type || view.rank() != rank) {
      return fmt::format("'{}' must be {} of rank {}, but is {}", facts.name, dtype_name(spec.type), rank, view.str());
    }
    if (std::string why = facts.why_not(view); !why.empty()) return why;
  }
  return {};
}

Error refusal(const Entry& entry, const std::string& why) {
  return {{},
          why,
          "choose another configuration, or call the operator without one",
          {"this configuration is " + entry.name}};
}

}  // namespace

Entry::Entry(const Device& device, std::string operator_name, Description description)
    : device(device),
      operator_name(std::move(operator_name)),
      description(std::move(description)),
      name(name_of(this->operator_name, this->description)) {}

void Entry::check(const Arguments& arguments) const {
  for (const OperandSpec& spec : description.operands) {
    const auto given = std::ranges::find(arguments.operands, spec.name, &Operand::name);
    if (given == arguments.operands.end()) throw refusal(*this, fmt::format("'{}' must be given", spec.name));
    if (const std::string why = misfit(spec, *given); !why.empty()) throw refusal(*this, why);
  }
  for (const Operand& given : arguments.operands) {
    if (std::ranges::count(description.operands, given.name, &OperandSpec::name) > 0) continue;
    throw refusal(*this, fmt::format("'{}' must not be given", given.name));
  }
}

void Entry::learn() {
  const std::scoped_lock lock(learning_);
  if (!kernels_.empty()) return;
  Arguments sample = {{}, description.keywords};
  for (const OperandSpec& spec : description.operands) {
    sample.operands.push_back(stand_in(spec, static_cast<int>(sample.operands.size()), device.memory()));
  }
  Entry recorder(device, operator_name, description);
  recorder.is_recorder_ = true;
  const Configuration handle(recorder);
  Plan plan;
  call(operator_name, sample, {.configuration = &handle, .action = Action::check, .plan = &plan});
  if (recorder.kernels_.empty()) throw InternalError(fmt::format("the sample of '{}' launches nothing", name));
  choices_ = plan.params;
  kernels_ = std::move(recorder.kernels_);
}

const Function& Entry::record(KernelMaker make, const Settings& settings, Args arguments) {
  auto [kernel, options] = trace(make, settings);
  const Arg* given = arguments.data();
  for (const runtime::Argument& argument : compiler::signature_of(kernel).arguments) {
    if (runtime::is_workspace(argument)) continue;
    if (runtime::is_tensor(argument)) options.operands.push_back(OperandFacts::of(argument.name, given->view()));
    ++given;
  }
  return kernels_.emplace_back(Fixed{make, settings, kernel, options, device.compile_fixed(kernel, options)}).function;
}

const Params& Entry::choices() {
  if (is_recorder_) return description.params;
  learn();
  return choices_;
}

const Function& Entry::function_for(KernelMaker make, const Settings& settings, Args arguments) {
  if (is_recorder_) return record(make, settings, arguments);
  learn();
  std::string why = "these arguments need another kernel";
  for (const Fixed& fixed : kernels_) {
    if (fixed.make != make) continue;
    const auto [has, needs] = std::ranges::mismatch(fixed.settings, settings);
    if (has == fixed.settings.end() && needs == settings.end()) return fixed.function;
    if (has == fixed.settings.end() || needs == settings.end()) continue;
    why = fmt::format("these arguments need a kernel with {}={}, not {}={}", needs->name, needs->param().text,
                      has->name, has->param().text);
  }
  throw refusal(*this, why);
}

std::vector<Compiled> Entry::compile() {
  learn();
  std::vector<Compiled> compiled;
  for (const Fixed& fixed : kernels_) compiled.push_back(kiln::compile(fixed.kernel, device.arch(), fixed.options));
  return compiled;
}

}  // namespace kiln::ops::detail
