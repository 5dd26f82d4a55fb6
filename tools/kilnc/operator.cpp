// `kilnc op`: one call of an operator, with the hooks of a file.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/ops.h>

#include <algorithm>

#include "runtime/support/suggest.h"
#include "tools/kilnc/arrays.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/numbers.h"
#include "tools/kilnc/request.h"
#include "tools/kilnc/tensor_text.h"

namespace kiln::kilnc {
namespace {

DType type_held(const NpyArray& array, const std::string& path) {
  for (const DType type : {f64, f32, f16, i64, i32, i16, i8, u64, u32, u16, u8, boolean}) {
    if (NpyType::of(type) == array.type) return type;
  }
  throw Error({}, fmt::format("{} holds {}", path, array.type.name()), "say its type, as in bf16:" + path);
}

class Call {
 public:
  Call(const Request& request, const Device& device)
      : fixed{.name = request.operator_name, .params = request.params, .sm_count = request.device_options.sm_count},
        request_(request),
        device_(device) {
    ops::Arguments& arguments = fixed.arguments;
    const std::vector<ops::Parameter>& schema = ops::schema_of(request.operator_name);
    std::map<std::string, std::string> rest = request.bindings;
    // Inputs first, so that no output can claim their files.
    std::vector<ops::Parameter> ordered;
    for (const bool written : {false, true})
      std::ranges::copy_if(schema, std::back_inserter(ordered),
                           [&](const ops::Parameter& one) { return one.is_written == written; });
    for (const ops::Parameter& parameter : ordered) {
      const auto given = rest.extract(parameter.name);
      if (!given) continue;
      const bool is_keyword =
          parameter.is_keyword() && (!parameter.is_operand() || parse_number<double>(given.mapped()));
      if (is_keyword || parameter.kind == ops::Parameter::Kind::hook)
        fixed.options.push_back(parameter.name + "=" + given.mapped());
      if (parameter.kind == ops::Parameter::Kind::hook) {
        arguments.operands.emplace_back(parameter.name, hook(parameter.name, given.mapped(), rest));
      } else if (is_keyword) {
        arguments.keywords.set(parameter.name, given.mapped());
      } else {
        arguments.operands.emplace_back(parameter.name, tensor(parameter.name, given.mapped(), parameter.is_written));
      }
    }
    for (ops::FixedCall::Size& size : fixed.sizes) {
      const auto given = rest.extract(size.name);
      if (given) size.limit = parse_number<std::int64_t>(given.mapped()).value_or(-1);
      if (size.limit && (*size.limit < 1 || *size.limit > 1 << 30))
        throw UsageError(fmt::format("the limit of {} must be a number from 1 to 2^30", size.name));
    }
    if (rest.empty()) return;
    std::vector<std::string> names;
    std::ranges::transform(schema, std::back_inserter(names), &ops::Parameter::name);
    const std::string& name = rest.begin()->first;
    throw UsageError(
        fmt::format("{} has no argument '{}'\n  help: {}", request.operator_name, name, suggest(name, names)));
  }

  ops::FixedCall fixed;                                // whose tensors are those without files
  std::vector<std::pair<std::string, Array>> results;  // with their paths

 private:
  ops::Hook hook(const std::string& name, const std::string& function, std::map<std::string, std::string>& rest) {
    if (request_.file.empty())
      throw UsageError(
          fmt::format("{} needs the file that exports '{}'\n  help: give --hooks FILE.cpp", name, function));
    std::vector<TensorView> tensors;
    while (const auto given = rest.extract(fmt::format("{}.{}", name, tensors.size())))
      tensors.push_back(tensor(given.key(), given.mapped(), /*is_written=*/false));
    return ops::Hook::load(request_.file, function, request_.include_folders).reading(tensors);
  }

  TensorView tensor(const std::string& name, const std::string& given, bool is_written) {
    const TensorText text(name, given, fixed);
    if (text.file.empty()) {
      fixed.tensors.push_back(text.tensor);
      fixed.tensors.back().is_written = is_written;
      return ops::FixedCall::placeholder(static_cast<int>(fixed.tensors.size()) - 1);
    }
    if (request_.emit == "lib")
      throw UsageError(fmt::format("a library takes no file for {}\n  help: give TYPE:SHAPE", name));
    const TensorView view = from_file(name, text, is_written);
    return text.transposed ? view.transposed() : view;
  }

  TensorView from_file(const std::string& name, const TensorText& text, bool is_written) {
    if (is_written && text.shape) {
      poison(arrays_.emplace_back(device_.array(text.type.value(), *text.shape)));
    } else {
      protect(text.file, "read as " + name, is_written ? name : "");
      const NpyArray stored = parse_npy(read_file(text.file), text.file);
      const DType type = text.type ? *text.type : type_held(stored, text.file);
      check_stored_type(stored, text.file, name, type);
      Sizes shape = stored.shape;
      if (bit_width(type) == 4 && shape.size() > 0) shape[shape.size() - 1] *= 2;
      if (text.shape && *text.shape != shape)
        throw Error({}, fmt::format("{} has the shape {}, not {}", text.file, shape.str(), text.shape->str()));
      arrays_.push_back(device_.array(type, shape, stored.data));
    }
    if (is_written) {
      claim(text.file, name);
      results.emplace_back(text.file, arrays_.back());
    }
    return arrays_.back();
  }

  const Request& request_;
  const Device& device_;
  std::vector<Array> arrays_;
};

void emit_launch(const Request& request, const std::vector<Compiled>& launches) {
  std::vector<std::string> names;
  for (const Compiled& launch : launches) names.push_back(fmt::format("{} is {}", names.size() + 1, launch.name()));
  if (request.launch > std::ssize(launches) ||
      (request.launch == 0 && launches.size() != 1 && request.emit != "report")) {
    throw UsageError(fmt::format("this call has {} launches\n  help: give --launch NUMBER, where {}", launches.size(),
                                 fmt::join(names, ", ")));
  }
  std::string text;
  for (int number = 1; const Compiled& launch : launches) {
    if (request.launch == number++ || request.launch == 0) text += render(request, launch);
  }
  write_output(request, text);
}

}  // namespace

void call_operator(const Request& request) {
  const bool runs = std::ranges::any_of(
      request.bindings, [](const auto& binding) { return binding.second.find(".npy") != std::string::npos; });
  // What is only printed does not depend on this machine's GPU.
  DeviceOptions options = request.device_options;
  if (options.sm_count == 0) options.sm_count = ops::usual_sm_count(options.arch.empty() ? "sm_90a" : options.arch);
  const Device device = runs || request.device != "best" ? choose_device(request) : Device::emulator(options);
  const Call call(request, device);
  if (request.emit == "lib") {
    jit::LibraryBuilder builder = library_builder(request);
    ops::export_operator(call.fixed, builder);
    return write_library(request, builder.finish());
  }
  if (!call.fixed.sizes.empty())
    throw UsageError(
        fmt::format("only --emit lib leaves a size open\n  help: give a number for {}", call.fixed.sizes[0].name));
  if (runs && !call.fixed.tensors.empty())
    throw UsageError(
        fmt::format("{} has no file, but other tensors do\n  help: add :FILE.npy", call.fixed.tensors[0].name));
  const ops::Arguments arguments = runs ? call.fixed.arguments : call.fixed.at({}, device.memory());

  if (runs && request.emit.empty() && !request.output.empty())
    throw UsageError("-o needs --emit; an output's file is given with its tensor");

  ops::Plan plan;
  ops::CallOptions how = {.device = device, .action = ops::Action::inspect, .plan = &plan};
  if (!request.params.given().empty()) how.params = request.params;
  if (!runs || !request.emit.empty()) {
    Request shown = request;
    if (shown.emit.empty()) shown.emit = "cuda";
    ops::call(request.operator_name, arguments, how);
    emit_launch(shown, plan.kernels);
  }
  if (!runs) return;
  how.action = ops::Action::run;
  ops::call(request.operator_name, arguments, how);
  device.synchronize();
  Files files;
  for (const auto& [path, array] : call.results) files.emplace_back(path, npy_of(array));
  write_files(files);
}

}  // namespace kiln::kilnc
