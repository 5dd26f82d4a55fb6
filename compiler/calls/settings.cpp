#include <kiln/ops/define/settings.h>

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

#include "runtime/support/suggest.h"

namespace kiln::ops {
namespace {

int parse(const Param& given, const Setting& old, std::string_view origin) {
  const std::string& text = given.text;
  const auto refuse = [&](const char* kind) {
    return Error({}, fmt::format("'{}' in {} must be {}, but is '{}'", given.name, origin, kind, text));
  };
  if (old.kind == Setting::Kind::type) {
    if (const auto type = parse_dtype(text)) return static_cast<int>(*type);
    throw refuse("an element type");
  }
  if (old.kind == Setting::Kind::truth) {
    if (text == "true" || text == "1") return 1;
    if (text == "false" || text == "0") return 0;
    throw refuse("true or false");
  }
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  // Kernels and heuristics divide by a choice and multiply it by others, so it is kept within reason.
  const int least = old.value == 0 || given.name == "stages" || given.name == "warm_trips" || given.name == "kept" ||
                            given.name == "dispatch"
                        ? 0
                        : 1,
            most = std::max(1 << 20, old.value);
  if (error != std::errc() || end != text.data() + text.size() || number < std::min(least, old.value) ||
      number > most) {
    throw refuse(fmt::format("a whole number from {} to {}", least, most).c_str());
  }
  return number;
}

}  // namespace

Param Setting::param() const {
  if (kind == Kind::type) return {name, static_cast<DType>(value)};
  return kind == Kind::truth ? Param(name, value != 0) : Param(name, value);
}

Settings::Settings(std::initializer_list<Setting> settings) {
  for (const Setting& setting : settings) add(setting);
}

void Settings::add(Setting setting) {
  if (size_ == std::ssize(items_)) throw InternalError("an operator has too many settings");
  items_[size_++] = setting;
}

int Settings::place(std::string_view name) const {
  const Setting* found = std::ranges::find(*this, name, &Setting::name);
  if (found == end()) throw InternalError(fmt::format("an operator has no setting '{}'", name));
  return found - begin();
}

bool Settings::has(std::string_view name) const { return std::ranges::find(*this, name, &Setting::name) != end(); }

Schedule Settings::take_schedule() {
  if (has("dispatch") && (*this)["dispatch"] > static_cast<int>(Schedule::Dispatch::by_ticket))
    throw Error({}, fmt::format("'dispatch' must be from 0 to {}", static_cast<int>(Schedule::Dispatch::by_ticket)));
  if (has("dispatch"))
    return {.dispatch = static_cast<Schedule::Dispatch>(take("dispatch")),
            .warm_trips = has("warm_trips") ? take("warm_trips") : 0};
  if (!has("cluster_m")) return {};
  return {.cluster = {take("cluster_n"), take("cluster_m")},
          .splits = std::min(take("splits"), 1024),
          .merge_in_cluster = take("merge_in_cluster") != 0,
          .warm_trips = take("warm_trips")};
}

int Settings::take(std::string_view name) {
  const int at = place(name), value = items_[at].value;
  std::shift_left(items_.begin() + at, items_.begin() + size_--, 1);
  return value;
}

void Settings::override_with(const Params& params, std::string_view origin) {
  for (const std::string_view name : {"cluster_m", "cluster_n", "merge_in_cluster"}) {
    if (has(name) && !params.given().empty()) items_[place(name)].value = 0;
  }
  for (const Param& given : params.given()) {
    if (given.name == "two_launches" && has("splits")) continue;  // stored records hold it
    const Setting* found = std::ranges::find(*this, std::string_view(given.name), &Setting::name);
    if (found == end()) {
      std::vector<std::string> names;
      for (const Setting& setting : *this) names.emplace_back(setting.name);
      throw Error({}, fmt::format("'{}' in {} is not one of the operator's choices", given.name, origin),
                  suggest(given.name, names));
    }
    items_[found - begin()].value = parse(given, *found, origin);
  }
}

Params Settings::params() const {
  Params params;
  for (const Setting& setting : *this) params.set(setting.param());
  return params;
}

std::size_t Settings::hash() const {
  std::size_t hash = 0;
  for (const Setting& setting : *this) hash = hash * 1000003 + setting.value;
  return hash;
}

bool Settings::operator==(const Settings& other) const { return std::ranges::equal(*this, other); }

Settings operator+(Settings left, const Settings& right) {
  for (const Setting& setting : right) left.add(setting);
  return left;
}

}  // namespace kiln::ops
