// The C API over the operators.
#include <fmt/format.h>
#include <kiln/ops.h>
#include <kiln/ops/c_api.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "compiler/calls/json.h"
#include "compiler/jit/c_bridge.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::ops {
namespace {

using jit::required;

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

struct LoadedHook {
  int number;
  Hook hook;
};

runtime::GrowingList<LoadedHook>& loaded_hooks() {
  static auto& all = *new runtime::GrowingList<LoadedHook>;
  return all;
}

// Joins each hook's number and its tensors into one operand.
void take_hooks(const std::vector<Parameter>& schema, Arguments& arguments) {
  for (const Parameter& parameter : schema) {
    if (parameter.kind != Parameter::Kind::hook) continue;
    const std::vector<Param>& given = arguments.keywords.given();
    const auto keyword = std::ranges::find(given, parameter.name, &Param::name);
    if (keyword == given.end()) continue;
    const LoadedHook* loaded =
        loaded_hooks().find([&](const LoadedHook& one) { return std::to_string(one.number) == keyword->text; });
    if (loaded == nullptr)
      throw Error({}, fmt::format("'{}={}' is not the number of a loaded hook", keyword->name, keyword->text));
    const auto tensors = std::ranges::find(arguments.operands, parameter.name, &Operand::name);
    if (tensors == arguments.operands.end()) {
      arguments.operands.emplace_back(parameter.name, loaded->hook);
    } else {
      *tensors = {parameter.name, loaded->hook.reading(tensors->members)};
    }
    Params rest;
    for (const Param& other : given) {
      if (other.name != parameter.name) rest.set(other);
    }
    arguments.keywords = rest;
  }
}

Arguments arguments_of(const kiln_call& call) {
  Arguments arguments = {{}, params_of(call.keywords)};
  arguments.operands.reserve(call.operand_count);
  for (std::size_t i = 0; i < call.operand_count; ++i) {
    arguments.operands.push_back(operand_of(required(call.operands, "operands")[i]));
  }
  if (call.name != nullptr) take_hooks(schema_of(call.name), arguments);
  return arguments;
}

Device device_of(const kiln_call& call, const Arguments& arguments) {
  const auto holder = std::ranges::find_if(arguments.operands, [](const Operand& x) { return !x.members.empty(); });
  return jit::device_for(holder != arguments.operands.end() ? &holder->members.front() : nullptr,
                         call.device != nullptr ? call.device : "", call.arch != nullptr ? call.arch : "",
                         call.sm_count);
}

CallOptions options_of(const kiln_call& call, const Arguments& arguments) {
  if (call.action < KILN_RUN || call.action > KILN_CHECK) throw Error({}, fmt::format("{} is no action", call.action));
  CallOptions options = {static_cast<Stream>(call.stream), call.workspace, call.workspace_bytes};
  options.action = static_cast<Action>(call.action);
  if (call.device != nullptr || call.arch != nullptr || call.sm_count != 0) options.device = device_of(call, arguments);
  if (call.params != nullptr) options.params = params_of(call.params);
  if (call.configuration != nullptr)
    options.configuration = &find_configuration(device_of(call, arguments), call.configuration);
  return options;
}

const char* kept_text(std::string made) {
  thread_local std::string text;
  return (text = std::move(made)).c_str();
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
    if (plan != nullptr) *plan = kept_text(plan_json(made));
  });
}

int kiln_operator_load_hook(const char* file, const char* name, const char* const* include_folders, size_t folder_count,
                            int* number) {
  return jit::guarded([&] {
    std::vector<std::filesystem::path> folders;
    for (size_t i = 0; i < folder_count; ++i)
      folders.emplace_back(required(required(include_folders, "include_folders")[i], "a folder"));
    const Hook hook = Hook::load(required(file, "file"), required(name, "name"), folders);
    static runtime::Mutex adding;
    const std::scoped_lock lock(adding);
    *required(number, "number") = loaded_hooks().add(loaded_hooks().size() + 1, hook).number;
  });
}

int kiln_packed_save(const char* file, const char* format, const kiln_tensor* bytes, void* stream) {
  return jit::guarded([&] {
    PackedWeights(PackedFormat::parse(required(format, "format")), TensorView::from_dlpack(*required(bytes, "bytes")))
        .save(required(file, "file"), static_cast<Stream>(stream));
  });
}

int kiln_packed_describe(const char* file, const char** format, int64_t* byte_count) {
  return jit::guarded([&] {
    const PackedFormat stored = PackedFormat::of_file(required(file, "file"));
    *required(format, "format") = kept_text(stored.str());
    *required(byte_count, "byte_count") = stored.bytes();
  });
}

int kiln_packed_load(const char* file, const kiln_tensor* bytes, void* stream) {
  return jit::guarded([&] {
    PackedWeights(PackedFormat::of_file(required(file, "file")), TensorView::from_dlpack(*required(bytes, "bytes")))
        .fill_from(file, static_cast<Stream>(stream));
  });
}

int kiln_operator_catalogue(const kiln_call* call, const char** entries) {
  return jit::guarded([&] {
    const Arguments arguments = arguments_of(*required(call, "call"));
    required(entries, "entries");
    *entries =
        kept_text(catalogue_json(device_of(*call, arguments), call->name != nullptr ? call->name : "", arguments));
  });
}

int kiln_operator_tune(const kiln_call* call, const char* const* candidates, size_t count, int store,
                       const char** result) {
  return jit::guarded([&] {
    const Arguments arguments = arguments_of(*required(call, "call"));
    required(result, "result");
    std::vector<Params> given;
    for (size_t i = 0; i < count; ++i) given.push_back(params_of(required(candidates, "candidates")[i]));
    *result = kept_text(tuning_json(
        ops::tune(device_of(*call, arguments), required(call->name, "name"), arguments, given, {.store = store != 0})));
  });
}
