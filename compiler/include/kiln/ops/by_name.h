// Calling any operator by its name, as tools and bindings do.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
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
  /// Whether it is a member of the options, and the default of one that is a number or a truth value.
  bool is_option = false;
  std::optional<double> fallback;

  bool is_operand() const { return kind <= Kind::factor; }
  bool is_keyword() const { return kind >= Kind::factor; }
  bool operator==(const Parameter&) const = default;
};

/// All that a call may hold, in the order of the C++ function. Throws `Error` for an unknown operator.
const std::vector<Parameter>& schema_of(std::string_view name);

/// What it computes, in a few sentences.
std::string_view summary_of(std::string_view name);

/// In alphabetical order.
std::vector<std::string> operator_names();

/// Does what the operator's own function does.
void call(std::string_view name, const Arguments& arguments, const CallOptions& options = {});

/// What a call gives for one parameter, if anything. Any keyword may also be text.
using Argument =
    std::variant<std::monostate, TensorView, std::vector<TensorView>, Hook, double, std::int64_t, bool, std::string>;

/// The same with one argument for each parameter of the schema, so that no name is looked up and no number parsed.
void call_in_order(std::string_view name, std::span<const Argument> arguments, const CallOptions& options = {});
/// Those arguments under their names.
Arguments named(std::string_view name, std::span<const Argument> arguments);

}  // namespace kiln::ops
