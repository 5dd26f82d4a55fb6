// What the parts of the Python binding share. tools/python/_kiln.pyi declares the module.
#pragma once

#include <kiln/params.h>
#include <nanobind/nanobind.h>

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::python {

namespace nb = nanobind;

/// The bytes of a string or a path, and none for None. Throws `Error` for a NUL.
std::string text_of(nb::handle value);
std::vector<std::filesystem::path> paths_of(const nb::list& values);
/// From a mapping to numbers, truth values, text and element types. None is left out.
Params params_of(nb::handle values);
/// Such as "list".
std::string type_name_of(nb::handle value);

/// Lets other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

void bind_kernels(nb::module_& module);
void bind_operators(nb::module_& module);

}  // namespace kiln::python
