#include "compiler/operators/common/registry.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/operators/common/entry.h"
#include "runtime/support/suggest.h"

namespace kiln::ops {
namespace {

// Complete once the library is loaded.
std::map<std::string, Operator, std::less<>>& operators() {
  static auto& all = *new std::map<std::string, Operator, std::less<>>;
  return all;
}

void require_known(const Operator& entry, const char* kind, const std::string& name,
                   const std::vector<std::string>& known) {
  if (std::ranges::find(known, name) != known.end()) return;
  throw Error({}, fmt::format("{} has no {} named '{}'", entry.name, kind, name),
              known.empty() ? "it takes none" : suggest(name, known));
}

}  // namespace

const Operand* Request::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_.operands, name, &Operand::name);
  return found == arguments_.operands.end() ? nullptr : &*found;
}

const Operand& Request::operand(std::string_view name) const {
  const Operand* found = find(name);
  if (found == nullptr) check_.refuse(name, "is missing");
  return *found;
}

TensorView Request::tensor(std::string_view name) const {
  const Operand& found = operand(name);
  if (found.is_list || found.members.size() != 1) check_.refuse(name, "must be one tensor, but is a list");
  return found.members.front();
}

std::optional<TensorView> Request::optional(std::string_view name) const {
  return find(name) != nullptr ? std::optional(tensor(name)) : std::nullopt;
}

std::optional<std::string_view> Request::text(std::string_view name) const {
  const std::vector<Param>& given = arguments_.keywords.given();
  const auto found = std::ranges::find(given, name, &Param::name);
  return found == given.end() ? std::nullopt : std::optional<std::string_view>(found->text);
}

Registration::Registration(Operator entry) {
  Operator& place = operators()[entry.name];
  place = std::move(entry);
}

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
    require_known(entry, "operand", operand.name, entry.operands);
    if (std::ranges::count(arguments.operands, operand.name, &Operand::name) > 1) {
      Checks(name).refuse(operand.name, "is given twice");
    }
  }
  for (const Param& keyword : arguments.keywords.given()) require_known(entry, "keyword", keyword.name, entry.keywords);
  if (options.configuration != nullptr && options.configuration->operator_name() == name) {
    options.configuration->entry().check(arguments);
  }
  entry.call(Request(entry.name, arguments, options));
}

}  // namespace kiln::ops
