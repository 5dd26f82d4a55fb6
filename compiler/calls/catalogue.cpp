// Lists the configurations of each operator and device.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/ops/catalogue.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "compiler/calls/entry.h"
#include "compiler/calls/registry.h"
#include "runtime/support/fork_gate.h"

namespace kiln::ops {
namespace {

struct Shelf {
  std::deque<detail::Entry> entries;
  std::vector<Configuration> handles;
};

const std::vector<Configuration>& configurations_of(const Device& device, const Operator& owner) {
  static runtime::Mutex mutex;
  static auto& shelves = *new std::map<std::pair<std::uint64_t, const Operator*>, Shelf>;
  const std::scoped_lock lock(mutex);
  Shelf& shelf = shelves[{device.id(), &owner}];
  if (!shelf.entries.empty() || owner.configurations == nullptr) return shelf.handles;
  for (const Description& description : owner.configurations(Machine::of(device))) {
    detail::Entry& entry = shelf.entries.emplace_back(device, owner.name, description);
    if (std::ranges::count(shelf.handles, entry.name, &Configuration::name) == 0) shelf.handles.emplace_back(entry);
  }
  return shelf.handles;
}

}  // namespace

OperandFacts OperandSpec::facts() const {
  const int unit = unit_axis == OperandFacts::last_axis ? sample.size() - 1 : unit_axis;
  const bool whole_rows = alignment == 16 && unit >= 0 && sample[unit] * bit_width(type) % 128 == 0;
  return {name, unit_axis, alignment, whole_rows};
}

const std::string& Configuration::name() const { return entry_->name; }
const std::string& Configuration::operator_name() const { return entry_->operator_name; }
const Description& Configuration::description() const { return entry_->description; }
const Device& Configuration::device() const { return entry_->device; }
std::vector<Compiled> Configuration::compile() const { return entry_->compile(); }

std::string Configuration::why_not(const Arguments& arguments) const {
  try {
    run(arguments, {.action = Action::check});
    return {};
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

void Configuration::run(const Arguments& arguments, const CallOptions& options) const {
  CallOptions fixed = options;
  fixed.configuration = this;
  call(operator_name(), arguments, fixed);
}

std::vector<Configuration> catalogue(const Device& device, std::string_view operator_name) {
  if (!operator_name.empty()) return configurations_of(device, find_operator(operator_name));
  std::vector<Configuration> all;
  for (const std::string& name : operator_names()) std::ranges::copy(catalogue(device, name), std::back_inserter(all));
  return all;
}

std::vector<Configuration> catalogue(const Device& device, std::string_view operator_name, const Arguments& arguments) {
  std::vector<Configuration> fitting = catalogue(device, operator_name);
  std::erase_if(fitting, [&](const Configuration& entry) { return !entry.supports(arguments); });
  return fitting;
}

const Configuration& find_configuration(const Device& device, std::string_view name) {
  const std::vector<Configuration>& all = configurations_of(device, find_operator(name.substr(0, name.find('('))));
  const auto found = std::ranges::find(all, name, &Configuration::name);
  if (found != all.end()) return *found;
  throw Error({}, fmt::format("the {} has no configuration '{}'", device.description(), name),
              "list the catalogue for the device and target of the call");
}

}  // namespace kiln::ops
