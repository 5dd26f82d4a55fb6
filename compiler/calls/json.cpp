#include "compiler/calls/json.h"

#include <array>
#include <nlohmann/json.hpp>

namespace kiln::ops {
namespace {

using Json = nlohmann::json;

Json json_of(const Params& params) {
  Json object = Json::object();
  for (const Param& param : params.given()) {
    const Json value = Json::parse(param.text, nullptr, false);
    object[param.name] = value.is_number() || value.is_boolean() ? value : Json(param.text);
  }
  return object;
}

Json json_of(const Plan& plan) {
  Json kernels = Json::array();
  for (const Compiled& kernel : plan.kernels) {
    kernels.push_back({{"name", kernel.name()}, {"source", kernel.source()}, {"report", kernel.report()}});
  }
  return {{"params", json_of(plan.params)},
          {"shape", plan.shape},
          {"workspace_bytes", plan.workspace_bytes},
          {"kernels", kernels},
          {"format", plan.format},
          {"packed_bytes", plan.packed_bytes}};
}

Json json_of(const OperandSpec& spec) {
  constexpr std::array roles = {"input",      "output", "scales",  "sparse_values", "sparse_meta",
                                "group_ends", "pages",  "lengths", "starts",        "packed_weights"};
  const int unit = spec.unit_axis == OperandFacts::last_axis ? spec.sample.size() - 1 : spec.unit_axis;
  const auto& scaling = spec.scaling;
  return {{"name", spec.name},
          {"dtype", dtype_name(spec.type)},
          {"sample", std::vector(spec.sample.begin(), spec.sample.end())},
          {"role", roles.at(static_cast<int>(spec.role))},
          {"unit_axis", unit >= 0 ? Json(unit) : Json()},
          {"alignment", spec.alignment},
          {"whole_rows", spec.facts().whole_rows},
          {"is_list", spec.is_list},
          {"scale_mode", scaling ? Json(scaling->mode) : Json()},
          {"scale_dtype", scaling ? Json(dtype_name(scaling->type)) : Json()},
          {"swizzled", scaling && scaling->swizzled}};
}

Json json_of(const Configuration& configuration) {
  const Description& description = configuration.description();
  Json operands = Json::array();
  for (const OperandSpec& spec : description.operands) operands.push_back(json_of(spec));
  return {{"name", configuration.name()},
          {"operator", configuration.operator_name()},
          {"operands", operands},
          {"keywords", json_of(description.keywords)},
          {"params", json_of(description.params)}};
}

Json json_of(const TuneResult& result) {
  constexpr std::array outcomes = {"pending", "refused", "wrong", "timed"};
  Json trials = Json::array();
  for (const Trial& trial : result.trials) {
    trials.push_back({{"params", json_of(trial.params)},
                      {"outcome", outcomes.at(static_cast<int>(trial.outcome))},
                      {"microseconds", trial.microseconds},
                      {"reason", trial.reason}});
  }
  return {{"params", json_of(result.best.params)}, {"microseconds", result.best.microseconds}, {"trials", trials}};
}

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::string plan_json(const Plan& plan) { return text_of(json_of(plan)); }
std::string tuning_json(const TuneResult& result) { return text_of(json_of(result)); }

std::string catalogue_json(const Device& device, std::string_view name, const Arguments& arguments) {
  Json list = Json::array();
  for (const Configuration& entry : catalogue(device, name)) {
    list.push_back(json_of(entry));
    if (!arguments.operands.empty()) list.back()["why_not"] = entry.why_not(arguments);
  }
  return text_of(list);
}

}  // namespace kiln::ops
