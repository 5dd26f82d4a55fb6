// Calling any operator by its name, as tools and bindings do.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::ops {

/// A tensor, a list of tensors or a hook, under the name of the operator's parameter. An optional one is simply left
/// out.
struct Operand {
  Operand(std::string name, const TensorView& tensor) : name(std::move(name)), members{tensor} {}
  Operand(std::string name, std::vector<TensorView> list)
      : name(std::move(name)), members(std::move(list)), is_list(true) {}
  Operand(std::string name, Hook function) : name(std::move(name)), hook(std::move(function)) {}

  std::string name;
  std::vector<TensorView> members;
  bool is_list = false;
  Hook hook;
};

/// The arguments of one call: `{{{"a", a}, {"b", b}, {"out", out}}, {{"alpha", 0.5}}}`.
struct Arguments {
  std::vector<Operand> operands;
  /// The options that are no tensors.
  Params keywords;
};

/// One of an operator's parameters, or a member of its options.
struct Parameter {
  /// The first four are operands, and the last five are keywords. `matrices` is a list or one tensor, and a `factor` a
  /// tensor or a number.
  enum class Kind : std::uint8_t { tensor, matrices, hook, factor, real, whole, truth, word };

  std::string name;
  Kind kind = Kind::tensor;
  bool is_optional = false, is_written = false;

  bool is_operand() const { return kind <= Kind::factor; }
  bool is_keyword() const { return kind >= Kind::factor; }
  bool operator==(const Parameter&) const = default;
};

/// All that a call may hold, in the order of the C++ function. Throws `Error` for an unknown operator.
const std::vector<Parameter>& schema_of(std::string_view name);

/// In alphabetical order.
std::vector<std::string> operator_names();

/// Does what the operator's own function does.
void call(std::string_view name, const Arguments& arguments, const CallOptions& options = {});

}  // namespace kiln::ops
