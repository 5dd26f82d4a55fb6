// `_kiln.Operator`: any operator, called as its schema says. Also hooks, the catalogue, the tuner and packed files.
#include <fmt/format.h>
#include <kiln/ops.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "compiler/calls/json.h"
#include "compiler/jit/c_bridge.h"
#include "tools/python/binding/tensors.h"

namespace kiln::python {
namespace {

using ops::Parameter;
using Kind = Parameter::Kind;

struct Operator {
  explicit Operator(std::string name) : name(std::move(name)), schema(ops::schema_of(this->name)) {}

  nb::list parameters() const {
    constexpr std::array kinds = {"tensor", "matrices", "hook", "factor", "real", "whole", "truth", "word"};
    nb::list all;
    for (const Parameter& each : schema) {
      all.append(nb::make_tuple(each.name, kinds.at(static_cast<int>(each.kind)), each.is_optional, each.is_written,
                                each.is_option, each.fallback));
    }
    return all;
  }

  std::string name;
  const std::vector<Parameter>& schema;
};

// One call, with its tensors viewed.
class Request {
 public:
  Request(const Operator& callee, const nb::list& values, const nb::dict& options)
      : name_(callee.name), values_(values), options_(options), stream_(option("stream")), tensors_(values_, stream_) {
    arguments_.reserve(callee.schema.size());
    for (const nb::handle value : values) arguments_.push_back(argument_of(callee.schema.at(arguments_.size()), value));
    const LaunchOptions where = tensors_.launch_options(option("workspace"));
    how_ = {where.stream, where.workspace, where.workspace_bytes};
  }

  int run(bool from_dispatcher) {
    if (!from_dispatcher && tensors_.needs_dispatcher()) return Tensors::for_dispatcher;
    read_options();
    return tensors_.run([&] { ops::call_in_order(name_, arguments_, how_); });
  }

  std::string plan(int action) {
    read_options();
    ops::Plan made;
    ops::CallOptions how = how_;
    how.action = static_cast<ops::Action>(action);
    how.plan = &made;
    const Unlocked unlocked;
    ops::call_in_order(name_, arguments_, how);
    return ops::plan_json(made);
  }

  std::string catalogue(nb::handle device, nb::handle arch) const {
    const Device chosen = this->device(device, arch);
    const Unlocked unlocked;
    return ops::catalogue_json(chosen, name_, ops::named(name_, arguments_));
  }

  std::string tune(const nb::list& candidates, bool store) {
    std::vector<Params> given;
    for (const nb::handle candidate : candidates) given.push_back(params_of(candidate));
    const Device chosen = device();
    std::string result;
    tensors_.run([&] {
      result = ops::tuning_json(ops::tune(chosen, name_, ops::named(name_, arguments_), given, {.store = store}));
    });
    return result;
  }

  const std::string& name() const { return name_; }

 private:
  nb::object option(const char* key) const { return options_.empty() ? nb::none() : options_.get(key, nb::none()); }

  Device device(nb::handle name = nb::none(), nb::handle arch = nb::none()) const {
    tensors_.require_memory();
    const nb::object sm_count = option("sm_count");
    return jit::device_for(tensors_.leader(), text_of(name.is_none() ? option("device") : nb::borrow(name)),
                           text_of(arch.is_none() ? option("arch") : nb::borrow(arch)),
                           sm_count.is_none() ? 0 : whole_of<int>("sm_count", sm_count));
  }

  void read_options() {
    tensors_.require_memory();
    if (options_.empty()) return;
    if (!option("device").is_none() || !option("arch").is_none() || !option("sm_count").is_none())
      how_.device = device();
    if (const nb::object params = option("params"); !params.is_none()) how_.params = params_of(params);
    if (const nb::object entry = option("configuration"); !entry.is_none())
      how_.configuration = &ops::find_configuration(device(), text_of(nb::getattr(entry, "name", entry)));
  }

  [[noreturn]] void refuse(std::string_view name, const char* wanted, nb::handle value) const {
    PyErr_Clear();
    const bool is_number = PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr());
    throw Error({}, fmt::format("argument '{}' of {} must be {}, but is {}", name, name_, wanted,
                                is_number ? nb::str(value).c_str() : "a " + type_name_of(value)));
  }

  template <class Whole>
  Whole whole_of(std::string_view name, nb::handle value) const {
    Whole whole = 0;
    if (!nb::try_cast(value, whole)) refuse(name, "a whole number that fits i32", value);
    return whole;
  }

  std::vector<TensorView> list_of(const Parameter& parameter, nb::handle members) {
    std::vector<TensorView> views;
    for (const nb::handle member : members) {
      const std::string name = fmt::format("{}[{}]", parameter.name, views.size());
      views.push_back(tensors_.view(member, name, parameter.is_written));
    }
    return views;
  }

  ops::Argument hook_of(const Parameter& parameter, nb::handle value) {
    const nb::object function = nb::getattr(value, "function", nb::none());
    if (nb::isinstance<ops::Hook>(function))
      return nb::cast<const ops::Hook&>(function).reading(list_of(parameter, value.attr("tensors")));
    if (PyCallable_Check(value.ptr()) == 0) refuse(parameter.name, "a hook", value);
    throw Error({}, fmt::format("argument '{}' is a Python function", parameter.name),
                "write it in C++, and load it by ops.hook");
  }

  ops::Argument argument_of(const Parameter& parameter, nb::handle value) {
    if (value.is_none()) return {};
    switch (parameter.kind) {
      case Kind::hook: return hook_of(parameter, value);
      case Kind::whole: return whole_of<std::int64_t>(parameter.name, value);
      case Kind::word: return nb::isinstance<nb::str>(value) ? text_of(value) : text_of(nb::str(value));
      case Kind::truth: {
        const int truth = nb::isinstance<nb::str>(value) ? -1 : PyObject_IsTrue(value.ptr());
        if (truth < 0) refuse(parameter.name, "true or false", value);
        return truth != 0;
      }
      case Kind::factor:
        if (Tensors::is_tensor(value)) break;
        [[fallthrough]];
      case Kind::real: {
        const double real = PyFloat_AsDouble(value.ptr());
        if (real == -1 && PyErr_Occurred() != nullptr) refuse(parameter.name, "a number", value);
        return real;
      }
      default: break;
    }
    if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) return list_of(parameter, value);
    return tensors_.view(value, parameter.name, parameter.is_written);
  }

  std::string name_;
  nb::list values_;
  nb::dict options_;
  nb::object stream_;
  Tensors tensors_;
  std::vector<ops::Argument> arguments_;
  ops::CallOptions how_;
};

// Runs `work` on the weights whose bytes are `data`, and on their stream.
template <class Work>
void with_weights(const ops::PackedFormat& format, nb::handle data, nb::handle stream, bool is_written,
                  const Work& work) {
  Tensors tensors(data, stream);
  const TensorView bytes = tensors.view(data, "weights", is_written);
  tensors.require_memory();
  const Stream own = tensors.launch_options(nb::none()).stream;
  tensors.run([&] { work(ops::PackedWeights(format, bytes), own); });
}

void bind_packed_files(nb::module_& module) {
  using ops::PackedFormat;
  module.def(
      "save_packed",
      [](nb::handle file, nb::handle format, nb::handle data, nb::handle stream) {
        with_weights(PackedFormat::parse(text_of(format)), data, stream, /*is_written=*/false,
                     [path = text_of(file)](const auto& weights, Stream own) { weights.save(path, own); });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("describe_packed", [](nb::handle file) {
    const PackedFormat format = PackedFormat::of_file(text_of(file));
    return std::pair(format.str(), format.bytes());
  });
  module.def("load_packed", [](nb::handle file, nb::handle data) {
    const std::string path = text_of(file);
    with_weights(PackedFormat::of_file(path), data, nb::none(), /*is_written=*/true,
                 [&](const auto& weights, Stream own) { weights.fill_from(path, own); });
  });
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("operator_names", ops::operator_names);
  nb::class_<Operator>(module, "Operator")
      .def(nb::init<std::string>())
      .def("parameters", &Operator::parameters)
      .def("summary", [](const Operator& self) { return ops::summary_of(self.name); })
      .def("run", [](const Operator& self, const nb::list& values, const nb::dict& options, bool from_dispatcher) {
        return Request(self, values, options).run(from_dispatcher);
      });
  nb::class_<Request>(module, "Request")
      .def(nb::init<const Operator&, const nb::list&, const nb::dict&>())
      .def_prop_ro("operator", &Request::name)
      .def("plan", &Request::plan)
      .def("catalogue", &Request::catalogue, nb::arg().none(), nb::arg().none())
      .def("tune", &Request::tune);
  module.def(
      "catalogue",
      [](nb::handle name, nb::handle device, nb::handle arch) {
        return ops::catalogue_json(jit::device_for(nullptr, text_of(device), text_of(arch)), text_of(name), {});
      },
      nb::arg().none(), nb::arg().none(), nb::arg().none());
  nb::class_<ops::Hook>(module, "Hook")
      .def("__init__",
           [](ops::Hook* self, nb::handle file, nb::handle name, const nb::list& folders) {
             const std::string path = text_of(file), function = text_of(name);
             const std::vector<std::filesystem::path> includes = paths_of(folders);
             const Unlocked unlocked;
             new (self) ops::Hook(ops::Hook::load(path, function, includes));
           })
      .def("values", [](const ops::Hook& self) { return self.count(ops::Takes::value); })
      .def("is_same", [](const ops::Hook& self, const ops::Hook& other) { return &self.state() == &other.state(); });
  bind_packed_files(module);
}

}  // namespace kiln::python
