// Tunes an operator's choices.
#include <kiln/ops/tune.h>

#include <algorithm>

#include "compiler/calls/registry.h"
#include "compiler/jit/tuner.h"

namespace kiln::ops {
namespace {

bool has_the_types(const Description& description, const Arguments& arguments) {
  return std::ranges::all_of(description.operands, [&](const OperandSpec& spec) {
    const auto given = std::ranges::find(arguments.operands, spec.name, &Operand::name);
    if (given == arguments.operands.end()) return false;
    return spec.role == OperandSpec::Role::output || given->members.empty() || given->members[0].dtype() == spec.type;
  });
}

std::vector<Params> usual_candidates(const std::vector<Configuration>& entries, const Arguments& arguments) {
  std::vector<Params> candidates(1);
  for (const Configuration& entry : entries) {
    const Params& params = entry.description().params;
    const bool is_new = std::ranges::count(candidates, params.given(), &Params::given) == 0;
    if (is_new && has_the_types(entry.description(), arguments)) candidates.push_back(params);
  }
  return candidates;
}

std::vector<jit::Written> outputs_of(const std::vector<Parameter>& schema, const Arguments& arguments) {
  std::vector<jit::Written> written;
  for (const Operand& operand : arguments.operands) {
    const auto parameter = std::ranges::find(schema, operand.name, &Parameter::name);
    if (parameter == schema.end() || !parameter->is_written) continue;
    for (const TensorView& member : operand.members) written.push_back({member});
  }
  return written;
}

}  // namespace

TuneResult tune(const Device& device, std::string_view name, const Arguments& arguments, std::vector<Params> candidates,
                const TuneOptions& options) {
  const std::vector<Configuration> entries = catalogue(device, find_operator(name).name);
  if (candidates.empty()) candidates = usual_candidates(entries, arguments);
  const std::vector<jit::Written> written = outputs_of(schema_of(name), arguments);
  const auto build = [&](const Params& candidate) {
    Plan plan;
    call(name, arguments, {.device = device, .params = candidate, .action = Action::prepare, .plan = &plan});
    const auto launch = [&, choices = plan.params](Stream stream) {
      call(name, arguments, {.stream = stream, .device = device, .params = choices});
    };
    return jit::Contender{launch, written, std::string(name), plan.shape, plan.params, TuningRecord::Owner::op};
  };
  return jit::tune(device, build, candidates, options);
}

}  // namespace kiln::ops
