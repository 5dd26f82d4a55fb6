#include "compiler/calls/registry.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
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

void require_known(const Operator& entry, bool is_operand, const std::string& name) {
  const auto is_of_kind = [&](const Parameter& parameter) {
    return is_operand ? parameter.is_operand() : parameter.is_keyword();
  };
  const auto found = std::ranges::find(entry.schema, name, &Parameter::name);
  if (found != entry.schema.end() && is_of_kind(*found)) return;
  std::vector<std::string> known;
  for (const Parameter& parameter : entry.schema) {
    if (is_of_kind(parameter)) known.push_back(parameter.name);
  }
  throw Error({}, fmt::format("{} has no {} named '{}'", entry.name, is_operand ? "operand" : "keyword", name),
              known.empty() ? "it takes none" : suggest(name, known));
}

}  // namespace

bool Given::is_operand() const { return std::ranges::count(arguments.operands, name, &Operand::name) > 0; }

bool Given::is_there() const {
  return is_operand() || std::ranges::count(arguments.keywords.given(), name, &Param::name) > 0;
}

const Operand& Given::operand() const {
  if (!is_there()) check.refuse(name, "is missing");
  return *std::ranges::find(arguments.operands, name, &Operand::name);
}

TensorView Given::tensor() const {
  const Operand& found = operand();
  if (found.hook) check.refuse(name, "must be a tensor, but is a hook");
  if (found.is_list || found.members.size() != 1) check.refuse(name, "must be one tensor, but is a list");
  return found.members.front();
}

std::string_view Given::text() const {
  if (!is_there()) check.refuse(name, "is missing");
  return std::ranges::find(arguments.keywords.given(), name, &Param::name)->text;
}

void Registration::add(const char* name, std::vector<Parameter> schema, Call call, Configurations configurations) {
  operators()[name] = {name, std::move(schema), std::move(call), configurations};
}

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
  for (const Operand& operand : arguments.operands) {
    require_known(entry, /*is_operand=*/true, operand.name);
    if (std::ranges::count(arguments.operands, operand.name, &Operand::name) +
            std::ranges::count(arguments.keywords.given(), operand.name, &Param::name) >
        1) {
      Checks(name).refuse(operand.name, "is given twice");
    }
  }
  for (const Param& keyword : arguments.keywords.given()) require_known(entry, /*is_operand=*/false, keyword.name);
  if (options.configuration != nullptr && options.configuration->operator_name() == name) {
    options.configuration->entry().check(arguments);
  }
  entry.call(arguments, options);
}

}  // namespace kiln::ops
