// Makes an operator known by its name: to C, Python, the catalogue and the tuner. Its file ends in
//
//     const Registration registration({
//         .name = "scale", .operands = {"x", "out"}, .keywords = {"factor"},
//         .call = [](const Request& r) { scale(r.tensor("x"), r.tensor("out"), {r.keyword("factor", 1.0), r.call()});
//         }, .configurations = scale_configurations,
//     });
#pragma once

#include <kiln/ops/catalogue.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/operators/common/checks.h"
#include "compiler/operators/common/cost_model.h"

namespace kiln::ops {

/// A call by name. Asking for an operand that is missing, or of the other kind, throws `Error`.
class Request {
 public:
  Request(std::string_view name, const Arguments& arguments, const CallOptions& options)
      : check_(name), arguments_(arguments), options_(options) {}

  TensorView tensor(std::string_view name) const;
  std::optional<TensorView> optional(std::string_view name) const;
  /// A list or one tensor.
  const Operand& operand(std::string_view name) const;

  /// An `int`, `double`, `bool` or `DType`.
  template <class Type>
  Type keyword(std::string_view name, Type fallback) const {
    const std::optional<std::string_view> given = text(name);
    return given ? Params{{name, *given}}.get(name, fallback, {}) : fallback;
  }
  /// A keyword as it was written, if it was.
  std::optional<std::string_view> text(std::string_view name) const;

  const CallOptions& call() const { return options_; }

 private:
  const Operand* find(std::string_view name) const;

  Checks check_;
  const Arguments& arguments_;
  const CallOptions& options_;
};

struct Operator {
  std::string name;
  /// All that a request may hold.
  std::vector<std::string> operands, keywords;
  void (*call)(const Request&) = nullptr;
  /// Its entries in the catalogue. Each sample is small, ragged against its tiles, and has no extent of 1 by choice.
  std::vector<Description> (*configurations)(const Machine&) = nullptr;
};

/// A constant at namespace scope.
struct Registration {
  explicit Registration(Operator entry);
};

/// Throws `Error`, with a suggestion, for an unknown name.
const Operator& find_operator(std::string_view name);

}  // namespace kiln::ops
