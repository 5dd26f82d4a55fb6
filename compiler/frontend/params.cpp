// Parameters: their text, their types, and which of them were read.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/params.h>

#include <algorithm>
#include <charconv>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "compiler/frontend/params_log.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/suggest.h"

namespace kiln {

struct detail::ParamsLog {
  void check() {
    const std::scoped_lock lock(mutex);
    for (const std::string& name : given) {
      if (asked.contains(name)) continue;
      throw Error(first_read, fmt::format("the parameter '{}' is given but never read", name),
                  asked.empty() ? "this kernel takes no parameters" : suggest(name, {asked.begin(), asked.end()}));
    }
  }

  runtime::Mutex mutex;
  std::set<std::string> given, asked;
  SourceLine first_read;
};

namespace {

thread_local std::vector<std::weak_ptr<detail::ParamsLog>> recently_read;

SourceLine line_of(std::source_location where) { return {where.file_name(), static_cast<int>(where.line())}; }

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<bool> parse_truth(std::string_view text) {
  if (text == "true" || text == "True" || text == "1") return true;
  if (text == "false" || text == "False" || text == "0") return false;
  return std::nullopt;
}

template <class T, class Help>
T parsed(const std::optional<T>& value, std::string_view name, const std::string& text, const char* kind,
         std::source_location where, const Help& help) {
  if (value) return *value;
  recently_read.clear();
  throw Error(line_of(where), fmt::format("the parameter '{}' must be {}, but is '{}'", name, kind, text), help());
}

}  // namespace

Param::Param(std::string_view name, int value) : Param(name, fmt::to_string(value)) {}
Param::Param(std::string_view name, double value) : Param(name, fmt::to_string(value)) {}
Param::Param(std::string_view name, bool value) : Param(name, value ? "true" : "false") {}
Param::Param(std::string_view name, DType value) : Param(name, dtype_name(value)) {}
Param::Param(std::string_view name, std::string_view text) : name(name), text(text) {}

Params::Params() : log_(std::make_shared<detail::ParamsLog>()) {}

Params::Params(std::initializer_list<Param> given) : Params() {
  for (const Param& param : given) set(param);
}

Params::Params(const Params& other) : Params() {
  for (const Param& param : other.given_) set(param);
}

Params& Params::operator=(const Params& other) {
  Params copy(other);
  given_.swap(copy.given_);
  log_.swap(copy.log_);
  return *this;
}

Params::~Params() = default;

void Params::set(Param param) {
  log_->given.insert(param.name);
  const auto place = std::ranges::lower_bound(given_, param.name, {}, &Param::name);
  if (place != given_.end() && place->name == param.name) {
    *place = std::move(param);
  } else {
    given_.insert(place, std::move(param));
  }
}

const std::string* Params::find(std::string_view name, std::source_location where) const {
  if (given_.empty()) return nullptr;
  std::erase_if(recently_read, [&](const auto& log) { return log.expired() || log.lock() == log_; });
  recently_read.push_back(log_);
  const std::scoped_lock lock(log_->mutex);
  if (log_->asked.empty()) log_->first_read = line_of(where);
  log_->asked.emplace(name);
  const auto found = std::ranges::find(given_, name, &Param::name);
  return found == given_.end() ? nullptr : &found->text;
}

int Params::get(std::string_view name, int fallback, std::source_location where) const {
  const std::string* text = find(name, where);
  if (!text) return fallback;
  return parsed(parse_number<int>(*text), name, *text, "an int", where,
                [&] { return fmt::format("its default is {}", fallback); });
}

double Params::get(std::string_view name, double fallback, std::source_location where) const {
  const std::string* text = find(name, where);
  if (!text) return fallback;
  return parsed(parse_number<double>(*text), name, *text, "a number", where,
                [&] { return fmt::format("its default is {}", fallback); });
}

bool Params::get(std::string_view name, bool fallback, std::source_location where) const {
  const std::string* text = find(name, where);
  if (!text) return fallback;
  return parsed(parse_truth(*text), name, *text, "a bool", where, [] { return "give true or false"; });
}

DType Params::get(std::string_view name, DType fallback, std::source_location where) const {
  const std::string* text = find(name, where);
  if (!text) return fallback;
  return parsed(parse_dtype(*text), name, *text, "an element type", where, [&] {
    std::vector<std::string> names;
    for (int type = 0; type <= static_cast<int>(boolean); ++type)
      names.emplace_back(dtype_name(static_cast<DType>(type)));
    return suggest(*text, names);
  });
}

void Params::check_all_read() const { log_->check(); }

void frontend::finish_params(bool check) {
  for (const auto& read : std::exchange(recently_read, {})) {
    if (const auto log = read.lock(); log && check) log->check();
  }
}

}  // namespace kiln
