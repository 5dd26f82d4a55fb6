// The C API over the operators.
#include <fmt/format.h>
#include <kiln/ops.h>
#include <kiln/ops/c_api.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/jit/c_bridge.h"

namespace kiln::ops {
namespace {

using jit::required;
using Json = nlohmann::json;

// From "name=value name=value".
Params params_of(const char* words) {
  Params params;
  for (std::string_view rest = words != nullptr ? words : ""; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (word.empty()) continue;
    const std::size_t sign = word.find('=');
    if (sign == std::string_view::npos) throw Error({}, fmt::format("'{}' is not of the form name=value", word));
    params.set(word.substr(0, sign), word.substr(sign + 1));
  }
  return params;
}

Operand operand_of(const kiln_operand& given) {
  if (given.flags > (KILN_LIST | KILN_READ_ONLY))
    throw Error({}, fmt::format("the flags {:#x} are unknown", given.flags));
  std::vector<TensorView> members;
  members.reserve(given.count);
  for (std::size_t i = 0; i < given.count; ++i) {
    const TensorView view = TensorView::from_dlpack(required(given.tensors, "tensors")[i]);
    members.push_back((given.flags & KILN_READ_ONLY) != 0 ? jit::read_only(view) : view);
  }
  Operand operand(required(given.name, "an operand's name"), std::move(members));
  operand.is_list = (given.flags & KILN_LIST) != 0 || given.count != 1;
  return operand;
}

Arguments arguments_of(const kiln_call& call) {
  Arguments arguments = {{}, params_of(call.keywords)};
  arguments.operands.reserve(call.operand_count);
  for (std::size_t i = 0; i < call.operand_count; ++i) {
    arguments.operands.push_back(operand_of(required(call.operands, "operands")[i]));
  }
  return arguments;
}

Device device_of(const kiln_call& call, const Arguments& arguments) {
  const auto holder = std::ranges::find_if(arguments.operands, [](const Operand& x) { return !x.members.empty(); });
  const TensorView* first = holder != arguments.operands.end() ? &holder->members.front() : nullptr;
  const char* const by_place = first == nullptr ? "best" : first->memory() == Memory::gpu ? "gpu" : "emulator";
  return Device::named(call.device != nullptr ? call.device : by_place,
                       {.arch = call.arch != nullptr ? call.arch : "",
                        .gpu_index = first != nullptr ? first->gpu_index() : -1,
                        .sm_count = call.sm_count});
}

CallOptions options_of(const kiln_call& call, const Arguments& arguments) {
  if (call.action < KILN_RUN || call.action > KILN_CHECK) throw Error({}, fmt::format("{} is no action", call.action));
  CallOptions options = {static_cast<Stream>(call.stream), call.workspace, call.workspace_bytes};
  options.action = static_cast<Action>(call.action);
  if (call.device != nullptr || call.arch != nullptr || call.sm_count != 0) options.device = device_of(call, arguments);
  if (call.params != nullptr) options.params = params_of(call.params);
  return options;
}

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
          {"kernels", kernels}};
}

const char* kept(const Json& json) {
  thread_local std::string text;
  text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.c_str();
}

}  // namespace
}  // namespace kiln::ops

using namespace kiln;
using namespace kiln::ops;

int kiln_operator_call(const kiln_call* call, const char** plan) {
  return jit::guarded([&] {
    const Arguments arguments = arguments_of(*required(call, "call"));
    CallOptions options = options_of(*call, arguments);
    Plan made;
    if (plan != nullptr) options.plan = &made;
    ops::call(required(call->name, "name"), arguments, options);
    if (plan != nullptr) *plan = kept(json_of(made));
  });
}
