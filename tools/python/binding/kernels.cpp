// `_kiln.Kernel`: a traced kernel, and its functions for each device.
#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <map>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/c_bridge.h"
#include "compiler/jit/kernel_file.h"
#include "runtime/launch/tape.h"
#include "tools/python/binding/tensors.h"

namespace kiln::python {
namespace {

using runtime::Argument;
using runtime::Expr;

Arg number_of(nb::handle value, const std::string& name) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  const auto is = [&](const char* kind) { return nb::isinstance(value, nb::module_::import_("numbers").attr(kind)); };
  if (PyLong_Check(value.ptr()) || is("Integral") || type_name_of(value).starts_with("bool")) {
    const nb::int_ whole(value);
    if (std::uint64_t held = 0; nb::try_cast(whole, held)) return held;
    if (std::int64_t held = 0; nb::try_cast(whole, held)) return held;
    throw Error({}, fmt::format("argument '{}' is {}, which does not fit 64 bits", name, nb::str(value).c_str()));
  }
  if (is("Real")) return nb::cast<double>(nb::float_(value));
  throw Error({},
              fmt::format("argument '{}' is a {}, which is neither a tensor nor a number", name, type_name_of(value)));
}

// The outputs' extents in terms of the arguments, as trees that `kiln._extents` evaluates.
class Extents {
 public:
  explicit Extents(const runtime::Signature& signature) : tape_(posed(signature)) {}

  nb::tuple of(const Argument& output) {
    nb::list trees;
    for (const Expr& extent : output.extents) trees.append(tree(tape_.add(extent)));
    return nb::tuple(trees);
  }

 private:
  // The solver takes a division last, so an output gives only those dims that no input does.
  runtime::Signature posed(runtime::Signature signature) {
    std::vector<Argument> outputs;
    for (int place = 0; Argument& argument : signature.arguments) {
      places_.push_back({runtime::is_workspace(argument) ? -1 : place++, rank_of(argument), argument.kind});
      if (argument.kind != Argument::Kind::output) continue;
      outputs.push_back(argument);
      for (Expr& extent : outputs.back().extents) extent = Expr::binary(Expr::Op::div, extent, Expr::constant(1));
      argument.kind = Argument::Kind::workspace;
    }
    for (const Place& place : std::vector(places_)) {
      if (place.kind == Argument::Kind::output) places_.push_back(place);
    }
    signature.arguments.insert(signature.arguments.end(), outputs.begin(), outputs.end());
    return signature;
  }

  nb::object tree(int slot) const {
    if (slot >= tape_.inputs()) {
      const auto [op, a, b, c, value] = tape_.step(slot);
      if (op == Expr::Op::constant) return nb::int_(value);
      if (op == Expr::Op::select) return nb::make_tuple("select", tree(a), tree(b), tree(c));
      return nb::make_tuple(std::string(runtime::spelling(op)), tree(a), tree(b));
    }
    for (int index = 0; const auto [place, rank, kind] : places_) {
      const int axis = slot - tape_.extent(index++, 0);
      if (axis == -1 && kind == Argument::Kind::scalar) return nb::make_tuple("scalar", place);
      if (axis >= 0 && axis < rank) return nb::make_tuple("extent", place, axis);
    }
    return nb::make_tuple("unknown");
  }

  struct Place {
    int place, rank;  // among the arguments that are passed
    Argument::Kind kind;
  };
  std::vector<Place> places_;
  runtime::Tape tape_;
};

class LoadedKernel {
 public:
  LoadedKernel(nb::handle file, nb::handle name, const nb::dict& params, const nb::list& folders, nb::handle arch,
               nb::handle device, bool precise, bool line_info, nb::handle schedule)
      : kernel_(load(text_of(file), text_of(name), params_of(params), paths_of(folders))),
        arch_(text_of(arch)),
        device_(text_of(device)),
        options_{.precise = precise, .line_info = line_info, .schedule = Schedule::parse(text_of(schedule))} {
    std::ranges::remove_copy_if(compiler::signature_of(kernel_).arguments, std::back_inserter(passed_),
                                runtime::is_workspace);
  }

  nb::bytes emit(nb::handle what, nb::handle arch) const {
    const std::string kind = text_of(what), target = text_of(arch);
    std::string bytes;
    {
      const Unlocked unlocked;
      bytes = jit::emit(kernel_, kind, target.empty() ? arch_ : target, options_);
    }
    return nb::bytes(bytes.data(), bytes.size());
  }

  nb::list parameters() const {
    constexpr std::array kinds = {"input", "output", "inout", "scalar", "table"};
    Extents extents(compiler::signature_of(kernel_));
    nb::list all;
    for (const Argument& argument : passed_) {
      all.append(nb::make_tuple(argument.name, kinds.at(static_cast<int>(argument.kind)),
                                std::string(dtype_name(argument.type)),
                                argument.kind == Argument::Kind::output ? extents.of(argument) : nb::tuple()));
    }
    return all;
  }

  int run(const nb::list& values, const nb::dict& options, bool from_dispatcher) {
    const bool is_plain = options.empty();
    const nb::object stream = is_plain ? nb::none() : options.get("stream", nb::none());
    Tensors tensors(values, stream);
    const std::vector<Arg> arguments = arguments_of(values, tensors);
    const LaunchOptions where = tensors.launch_options(is_plain ? nb::none() : options.get("workspace", nb::none()));
    if (!from_dispatcher && tensors.needs_dispatcher()) return Tensors::for_dispatcher;
    const Function& function = function_for(tensors);
    return tensors.run([&] { function.launch(arguments, where); });
  }

  std::size_t workspace_bytes(const nb::list& values) {
    Tensors tensors(values, nb::none());
    const std::vector<Arg> arguments = arguments_of(values, tensors);
    return function_for(tensors).workspace_bytes(arguments);
  }

 private:
  static Kernel load(const std::string& file, const std::string& name, const Params& params,
                     const std::vector<std::filesystem::path>& folders) {
    const Unlocked unlocked;
    return jit::KernelFile(file, folders).kernel(name, params);
  }

  std::vector<Arg> arguments_of(const nb::list& values, Tensors& tensors) const {
    std::vector<Arg> arguments;
    arguments.reserve(passed_.size());
    for (const nb::handle value : values) {
      const Argument& declared = passed_.at(arguments.size());
      arguments.push_back(Tensors::is_tensor(value) ? Arg(tensors.view(value, declared.name, is_written(declared)))
                                                    : number_of(value, declared.name));
    }
    return arguments;
  }

  const Function& function_for(const Tensors& tensors) {
    constexpr int on_host = -2;
    tensors.require_memory();
    const TensorView* leader = tensors.leader();
    const bool on_gpu = leader != nullptr && leader->memory() == Memory::gpu;
    const int key = on_gpu ? leader->gpu_index() : on_host;
    if (const auto found = functions_.find(key); found != functions_.end()) return found->second;
    const Device device = jit::device_for(leader, device_.empty() && !on_gpu ? "emulator" : device_, arch_);
    return functions_.emplace(key, device.compile(kernel_, options_)).first->second;
  }

  Kernel kernel_;
  std::string arch_, device_;
  CompileOptions options_;
  std::vector<Argument> passed_;
  std::map<int, Function> functions_;  // by GPU; Python's lock guards it
};

}  // namespace

void bind_kernels(nb::module_& module) {
  using nb::handle;
  const auto optional = [] { return nb::arg().none(); };
  nb::class_<LoadedKernel>(module, "Kernel")
      .def(nb::init<handle, handle, nb::dict, nb::list, handle, handle, bool, bool, handle>(), nb::arg(), optional(),
           nb::arg(), nb::arg(), optional(), optional(), nb::arg(), nb::arg(), optional())
      .def("emit", &LoadedKernel::emit, nb::arg(), optional())
      .def("parameters", &LoadedKernel::parameters)
      .def("run", &LoadedKernel::run)
      .def("workspace_bytes", &LoadedKernel::workspace_bytes);
}

}  // namespace kiln::python
