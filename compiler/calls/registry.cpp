#include "compiler/calls/registry.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "compiler/calls/entry.h"
#include "runtime/support/suggest.h"

namespace kiln::ops {
namespace {

// Complete once the library is loaded.
std::map<std::string, Operator, std::less<>>& operators() {
  static auto& all = *new std::map<std::string, Operator, std::less<>>;
  return all;
}

// Its place in the schema.
std::size_t place_of(const Operator& entry, bool is_operand, const std::string& name) {
  const auto is_of_kind = [&](const Parameter& parameter) {
    return is_operand ? parameter.is_operand() : parameter.is_keyword();
  };
  const auto found = std::ranges::find(entry.schema, name, &Parameter::name);
  if (found != entry.schema.end() && is_of_kind(*found)) return found - entry.schema.begin();
  std::vector<std::string> known;
  for (const Parameter& parameter : entry.schema) {
    if (is_of_kind(parameter)) known.push_back(parameter.name);
  }
  throw Error({}, fmt::format("{} has no {} named '{}'", entry.name, is_operand ? "operand" : "keyword", name),
              known.empty() ? "it takes none" : suggest(name, known));
}

const Operator& with_count(std::string_view name, std::span<const Argument> arguments) {
  const Operator& entry = find_operator(name);
  if (arguments.size() == entry.schema.size()) return entry;
  throw Error({}, fmt::format("{} has {} parameters, but was given {}", name, entry.schema.size(), arguments.size()));
}

[[noreturn]] void refuse_kind(const Given& given, const char* wanted) {
  if (!given.is_there()) given.check.refuse(given.name, "is missing");
  constexpr std::array kinds = {"", "a tensor", "a list", "a hook", "a number", "a number", "a truth value", "text"};
  given.check.refuse(given.name, fmt::format("must be {}, but is {}", wanted, kinds.at(given.argument.index())));
}

}  // namespace

const TensorView& Given::tensor() const {
  if (const auto* held = std::get_if<TensorView>(&argument)) return *held;
  refuse_kind(*this, std::holds_alternative<std::vector<TensorView>>(argument) ? "one tensor" : "a tensor");
}

const Hook& Given::hook() const {
  if (const auto* held = std::get_if<Hook>(&argument)) return *held;
  refuse_kind(*this, "a hook");
}

std::string Given::text() const {
  return std::visit(
      [&]<class Type>(const Type& held) -> std::string {
        if constexpr (std::is_arithmetic_v<Type> || std::is_same_v<Type, std::string>) return fmt::to_string(held);
        refuse_kind(*this, "a keyword");
      },
      argument);
}

void Registration::add(Title title, std::vector<Parameter> schema, Call call, Configurations configurations) {
  operators()[title.name] = {title.name, title.summary, std::move(schema), std::move(call), configurations};
}

std::string_view summary_of(std::string_view name) { return find_operator(name).summary; }

const std::vector<Parameter>& schema_of(std::string_view name) { return find_operator(name).schema; }

const Operator& find_operator(std::string_view name) {
  const auto found = operators().find(name);
  if (found != operators().end()) return found->second;
  throw Error({}, fmt::format("there is no operator named '{}'", name), suggest(name, operator_names()));
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : operators()) names.push_back(name);
  return names;
}

void call(std::string_view name, const Arguments& arguments, const CallOptions& options) {
  const Operator& entry = find_operator(name);
  std::vector<Argument> in_order(entry.schema.size());
  const auto give = [&](const std::string& parameter, bool is_operand, Argument argument) {
    Argument& place = in_order[place_of(entry, is_operand, parameter)];
    if (!std::holds_alternative<std::monostate>(place)) Checks(name).refuse(parameter, "is given twice");
    place = std::move(argument);
  };
  for (const Operand& operand : arguments.operands) {
    const bool is_list = operand.is_list || operand.members.size() != 1;
    give(operand.name, /*is_operand=*/true,
         operand.hook ? Argument(operand.hook)
         : is_list    ? Argument(operand.members)
                      : Argument(operand.members[0]));
  }
  for (const Param& keyword : arguments.keywords.given()) {
    const bool is_operand = std::ranges::count(arguments.operands, keyword.name, &Operand::name) > 0;
    give(keyword.name, is_operand, keyword.text);
  }
  call_in_order(name, in_order, options);
}

void call_in_order(std::string_view name, std::span<const Argument> arguments, const CallOptions& options) {
  const Operator& entry = with_count(name, arguments);
  if (options.configuration != nullptr && options.configuration->operator_name() == name)
    options.configuration->entry().check(named(name, arguments));
  entry.call(arguments, options);
}

Arguments named(std::string_view name, std::span<const Argument> arguments) {
  Arguments made;
  for (const Argument* argument = arguments.data(); const Parameter& parameter : with_count(name, arguments).schema) {
    std::visit(
        [&]<class Type>(const Type& held) {
          if constexpr (std::is_constructible_v<Operand, std::string, Type>) {
            made.operands.emplace_back(parameter.name, held);
          } else if constexpr (!std::is_same_v<Type, std::monostate>) {
            made.keywords.set(parameter.name, fmt::to_string(held));
          }
        },
        *argument++);
  }
  return made;
}

}  // namespace kiln::ops
