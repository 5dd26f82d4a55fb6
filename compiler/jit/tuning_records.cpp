// Reads and writes the tuner's JSON file.
#include <fcntl.h>
#include <fmt/format.h>
#include <kiln/tune.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "compiler/jit/tuner.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/system.h"

namespace kiln {
namespace fs = std::filesystem;
namespace {

using Json = nlohmann::json;
using Key = std::array<std::string, 4>;
using Owner = TuningRecord::Owner;

constexpr int format_version = 1;
constexpr const char* format_name = "kiln-tuning";

Key key_of(const TuningRecord& record) { return {record.kernel, record.shape, record.gpu, record.arch}; }

TuningRecord record_of(const Json& entry) {
  const auto text = [&](const char* name) { return entry.at(name).get<std::string>(); };
  TuningRecord record = {
      text("kernel"), text("shape"), text("gpu"), text("arch"), {}, entry.at("microseconds").get<double>()};
  for (const auto& [name, value] : entry.at("params").get_ref<const Json::object_t&>()) {
    record.params.set(name, value.is_number() || value.is_boolean() ? value.dump() : value.get<std::string>());
  }
  const std::string owner = entry.value("owner", "");
  record.owner = owner == "kernel" ? Owner::kernel : owner == "operator" ? Owner::op : Owner::either;
  return record;
}

// A record that names no owner is taken for the same one's if it has the same parameters.
bool replaces(const TuningRecord& record, const TuningRecord& old) {
  const auto names = [](const TuningRecord& each) {
    std::set<std::string> all;
    for (const Param& param : each.params.given()) all.insert(param.name);
    return all;
  };
  const bool is_unsure = record.owner == Owner::either || old.owner == Owner::either;
  return key_of(record) == key_of(old) && (record.owner == old.owner || (is_unsure && names(record) == names(old)));
}

// The whole file, checked. Keeping it as JSON preserves fields that a later Kiln added.
Json read_document(const fs::path& file) {
  std::error_code ignored;
  const std::optional<std::string> text = fs::exists(file, ignored) ? runtime::read_file(file) : "";
  if (text && text->find_first_not_of(" \t\r\n") == std::string::npos)
    return {{"format", format_name}, {"version", format_version}, {"records", Json::array()}};
  const auto refuse = [&](const std::string& why, const char* help) {
    return Error({}, fmt::format("the tuning records in '{}' cannot be used: {}", file.string(), why), help);
  };
  const char* const repair = "repair or remove the file, or name another";
  if (!text) throw refuse("the file cannot be read", repair);
  try {
    Json document = Json::parse(*text, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > 32) throw refuse("it nests too deeply", repair);
      return true;
    });
    if (document.at("format") != format_name) throw refuse("it is some other JSON file", repair);
    if (document.at("version") != format_version) {
      throw refuse(
          fmt::format("its version is {}, and this Kiln reads version {}", document["version"].dump(), format_version),
          "use the Kiln that wrote it, or name another file");
    }
    for (const Json& entry : document.at("records").get_ref<const Json::array_t&>()) record_of(entry);
    return document;
  } catch (const Json::exception& error) {
    throw refuse(error.what(), repair);
  }
}

// Keeps other writers out of a folder. Readers need no lock, since the file is replaced whole.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : file_(::open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    while (file_ >= 0 && ::flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (file_ >= 0) ::close(file_);
  }

 private:
  int file_;
};

runtime::Mutex defaults_mutex;
// The default file, as it was last read.
struct Defaults {
  std::multimap<Key, TuningRecord> records;
  std::optional<Error> fault;
  bool warned = false;
};
std::optional<Defaults> defaults;

Defaults read_defaults() {
  try {
    Defaults read;
    for (const TuningRecord& record : read_tuning_records(default_tuning_file()))
      read.records.emplace(key_of(record), record);
    return read;
  } catch (const Error& error) {
    return {{}, error};
  }
}

void warn(const std::string& what, const Error& why) {
  std::fputs(fmt::format("kiln: warning: {}\n{}\n", what, why.what()).c_str(), stderr);
}

}  // namespace

std::string shape_key(Args arguments) {
  std::vector<std::string> parts;
  for (const Arg& argument : arguments) {
    if (argument.kind() == Arg::Kind::real) continue;
    if (argument.kind() != Arg::Kind::tensor) {
      parts.push_back(std::to_string(static_cast<std::int64_t>(argument.integer())));
      continue;
    }
    const TensorView& view = argument.view();
    const int unit = OperandFacts::of("", view).unit_axis;
    const std::string turned = unit == OperandFacts::no_axis ? ":none" : fmt::format(":{}", unit);
    parts.push_back(fmt::format("{}[{}{}]", dtype_name(view.dtype()), fmt::join(view.extents(), "x"),
                                view.rank() == 0 || unit == view.rank() - 1 ? "" : turned));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

fs::path default_tuning_file() {
  if (fs::path named = runtime::environment("KILN_TUNING_FILE"); !named.empty()) return named;
  const fs::path xdg = runtime::environment("XDG_DATA_HOME"), home = runtime::environment("HOME");
  return (xdg.is_absolute() ? xdg : home / ".local/share") / "kiln/tuning.json";
}

std::vector<TuningRecord> read_tuning_records(const fs::path& file) {
  const Json document = read_document(file);
  std::vector<TuningRecord> records;
  for (const Json& entry : document["records"]) records.push_back(record_of(entry));
  return records;
}

void store_tuning_record(const fs::path& file, const TuningRecord& record) {
  Json entry = {
      {"kernel", record.kernel},  {"shape", record.shape},
      {"gpu", record.gpu},        {"arch", record.arch},
      {"params", Json::object()}, {"microseconds", std::isfinite(record.microseconds) ? record.microseconds : 0}};
  for (const Param& param : record.params.given()) entry["params"][param.name] = param.text;

  if (record.owner != Owner::either) entry["owner"] = record.owner == Owner::kernel ? "kernel" : "operator";

  const runtime::ForkGuard guard;  // a child would inherit the lock
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(fs::absolute(file, ignored), ignored);
  fs::create_directories(target.parent_path(), ignored);
  const FolderLock lock(target.parent_path());
  Json document = read_document(file);
  auto& entries = document["records"].get_ref<Json::array_t&>();
  std::erase_if(entries, [&](const Json& old) { return replaces(record, record_of(old)); });
  entries.push_back(std::move(entry));
  if (!runtime::replace_file(target, document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n")) {
    throw Error({}, fmt::format("cannot write the tuning records to '{}': {}", file.string(),
                                std::generic_category().message(errno)));
  }
  const std::scoped_lock forget(defaults_mutex);
  defaults.reset();
}

std::optional<TuningRecord> jit::find_record(Owner owner, const Device& device, std::string_view name, Args arguments) {
  const std::scoped_lock lock(defaults_mutex);
  if (!defaults) defaults = read_defaults();
  if (defaults->fault && owner == Owner::kernel) throw Error(*defaults->fault);
  if (defaults->fault && !std::exchange(defaults->warned, true))
    warn("the operators choose without tuning records", *defaults->fault);

  const auto& records = defaults->records;
  const auto any = records.empty() ? records.end() : records.lower_bound({std::string(name)});
  if (any == records.end() || any->first[0] != name) return std::nullopt;
  auto [first, end] = records.equal_range({std::string(name), shape_key(arguments), device.name(), device.arch()});
  while (end != first) {
    const TuningRecord& record = (--end)->second;
    if (record.owner == owner || record.owner == Owner::either) return record;
  }
  return std::nullopt;
}

void jit::set_aside(const TuningRecord& record, const Error& why) {
  const std::scoped_lock lock(defaults_mutex);
  const auto same = [&](const auto& entry) {
    return entry.first == key_of(record) && entry.second.owner == record.owner;
  };
  if (!defaults || std::erase_if(defaults->records, same) == 0) return;
  warn(fmt::format("{} does without its record for {} in '{}'", record.kernel, record.shape,
                   default_tuning_file().string()),
       why);
}

std::optional<Params> tuned_params(const Device& device, std::string_view kernel, Args arguments) {
  const std::optional<TuningRecord> record = jit::find_record(Owner::kernel, device, kernel, arguments);
  return record ? std::optional(record->params) : std::nullopt;
}

}  // namespace kiln
