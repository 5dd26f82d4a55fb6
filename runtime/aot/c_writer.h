// Lines of C, and the parts of a library's source that describe its kernels.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <utility>

#include "runtime/aot/library.h"

namespace kiln::runtime::aot {

class CWriter {
 public:
  template <class... Parts>
  void line(fmt::format_string<Parts...> form, Parts&&... parts) {
    fmt::format_to(std::back_inserter(text), form, std::forward<Parts>(parts)...);
    text += '\n';
  }
  /// `expr` for a `struct kiln_call* call`.
  static std::string c(const Expr& expr, const Signature& signature);

  /// Defines the `struct kiln_kernel` of that name, with all that it needs.
  void kernel(const std::string& name, const EmbeddedKernel& embedded);
  /// The same for an operator's operands, which have shapes but no code.
  void operands(const std::string& name, const Signature& signature);

  std::string text;

 private:
  void declarations(const std::string& name, const Signature& signature, const char* layout_fault);
  void shapes(const std::string& name, const Signature& signature, const Schedule& schedule);
  /// Its name, or NULL. Equal ones are written once.
  std::string image(std::string bytes);
  void tensor_map(const std::string& name, const TensorMap& map, const Signature& signature);
  /// Writes what computes a parameter, and gives the expression for its address.
  std::string parameter(const std::string& name, const Parameter& parameter, const Program& program);
  /// Writes what a variant needs, and gives its initialiser.
  std::string variant(const std::string& name, const Embedded& embedded);

  std::map<std::string, std::string> images_;
};

}  // namespace kiln::runtime::aot
