// The module `_kiln`: its errors, and what it says of the installation.
#include <fmt/format.h>
#include <kiln/c_api.h>
#include <kiln/error.h>
#include <unistd.h>

#include "compiler/jit/c_bridge.h"
#include "tools/python/binding/binding.h"

namespace kiln::python {

std::string text_of(nb::handle value) {
  if (value.is_none()) return {};
  nb::object held = nb::steal(PyOS_FSPath(value.ptr()));
  if (held && nb::isinstance<nb::str>(held)) held = nb::steal(PyUnicode_EncodeFSDefault(held.ptr()));
  if (!held) throw nb::python_error();
  const auto bytes = nb::borrow<nb::bytes>(held);
  std::string text(bytes.c_str(), bytes.size());
  if (text.find('\0') != std::string::npos)
    throw Error({}, fmt::format("{} holds a NUL character", nb::repr(value).c_str()));
  return text;
}

std::vector<std::filesystem::path> paths_of(const nb::list& values) {
  std::vector<std::filesystem::path> paths;
  for (const nb::handle value : values) paths.emplace_back(text_of(value));
  return paths;
}

Params params_of(nb::handle values) {
  const nb::object as_text = nb::module_::import_("kiln._types").attr("parameter_text");
  Params params;
  nb::dict given;
  given.update(values);
  for (const auto [name, value] : given) {
    if (!value.is_none()) params.set(text_of(name), text_of(as_text(value)));
  }
  return params;
}

std::string type_name_of(nb::handle value) { return nb::str(value.type().attr("__name__")).c_str(); }

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python is exiting, and ends this thread by unwinding it, which would abort the process.
    while (true) ::pause();
  }
}

}  // namespace kiln::python

NB_MODULE(_kiln, module) {
  using namespace kiln;
  using namespace kiln::python;
  // PyTorch keeps the kernels that it has been given until the process ends.
  nb::set_leak_warnings(false);
  PyObject* const error = PyErr_NewExceptionWithDoc(
      "kiln.Error", "A mistake in a kernel, its arguments or the installation.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        jit::guarded([&] { std::rethrow_exception(thrown); });
        PyErr_Format(static_cast<PyObject*>(type), "%s", kiln_last_error());
      },
      error);
  module.def("version", kiln_version, "The version of the library, such as \"0.1.0\".");
  module.def("has_gpu", Device::has_gpu, "Whether there is a GPU that Kiln can use.");
  module.def("add_packages_folder", [](nb::handle folder) { kiln_add_packages_folder(text_of(folder).c_str()); });
  bind_kernels(module);
  bind_operators(module);
}
