// A build's cache entry holds the shared object and the digest of each header that the compiler said it read.
#include "runtime/support/host_compiler.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <sstream>

#include "runtime/cache/archive.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/support/digest.h"
#include "runtime/support/installation.h"
#include "runtime/support/system.h"

namespace kiln::runtime {
namespace fs = std::filesystem;
namespace {

struct Dependency {
  std::string path, digest;
};
KILN_ARCHIVE_FIELDS(Dependency, path, digest)

struct Built {
  std::vector<Dependency> dependencies;
  std::string object;
  bool settled = true;  // no file changed while the compiler ran
};
KILN_ARCHIVE_FIELDS(Built, dependencies, object, settled)

// `CXX` is one program's path, or words such as "ccache g++ -m64".
std::vector<std::string> compiler_command() {
  const std::string named = environment("CXX");
  if (named.find_first_not_of(" \t\n") == std::string::npos) {
    for (const char* name : {"c++", "g++", "clang++", "clang++-22"}) {
      if (const auto found = find_program(name)) return {found->string()};
    }
    throw Error({}, "there is no C++ compiler, which the emulator and .cpp kernel files need",
                "install g++ or clang++, or name one in CXX");
  }
  if (const auto found = find_program(named)) return {found->string()};
  std::vector<std::string> words;
  std::istringstream stream(named);
  for (std::string word; stream >> word;) words.push_back(word);
  const auto found = find_program(words.at(0));
  if (!found) throw Error({}, fmt::format("CXX is '{}', which is no program", named), "name a C++20 compiler in it");
  words[0] = found->string();
  return words;
}

// The prerequisites of a Makefile rule.
std::vector<std::string> prerequisites(const std::string& rule) {
  std::vector<std::string> paths(1);
  for (std::size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const char next = i + 1 < rule.size() ? rule[i + 1] : '\0';
    if ((rule[i] == '\\' && (next == ' ' || next == '#')) || (rule[i] == '$' && next == '$')) {
      paths.back() += rule[++i];
    } else if (rule[i] == ' ' || rule[i] == '\n' || (rule[i] == '\\' && next == '\n')) {
      paths.emplace_back();
    } else {
      paths.back() += rule[i];
    }
  }
  std::erase(paths, "");
  return paths;
}

void write_scratch(const fs::path& path, std::string_view bytes) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  if (replace_file(path, bytes)) return;
  throw Error({}, fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(errno)),
              "set TMPDIR to a folder with room");
}

// A file name that starts like an option is given another spelling.
std::string as_operand(const fs::path& file) {
  const std::string name = file.string();
  return name.starts_with('-') || name.starts_with('@') ? "./" + name : name;
}

Built run_compiler(const HostBuild& build, std::vector<std::string> command) {
  const TemporaryFolder scratch;
  const fs::path object = scratch.path() / "built.so", rule = scratch.path() / "built.d";
  const fs::path source = build.file.empty() ? scratch.path() / "source.cpp" : build.file;
  if (build.file.empty()) write_scratch(source, build.text);
  for (const auto& [name, text] : build.headers) write_scratch(scratch.path() / name, text);

  command.insert(command.end(), {"-I" + scratch.path().string(), "-MMD", "-MT", "built", "-MF", rule.string(), "-o",
                                 object.string(), "-x", "c++", as_operand(source), "-x", "none"});
  if (build.link_kiln) command.push_back(library_path().string());
  const auto started = fs::file_time_type::clock::now();
  ProcessResult result = run_process(command);
  std::optional<std::string> bytes = read_file(object);
  if (!result.succeeded || !bytes) {
    constexpr std::size_t most = 8000;
    if (result.output.size() > most) result.output = result.output.substr(0, result.output.rfind('\n', most)) + "\n...";
    while (result.output.ends_with('\n')) result.output.pop_back();
    throw Error(fmt::format("{}\nerror: {} could not build {}", result.output, command[0],
                            build.file.empty() ? "the generated source" : build.file.string()));
  }

  const std::optional<std::string> listed = read_file(rule);
  Built built = {{}, std::move(*bytes), listed.has_value()};
  for (const std::string& path : prerequisites(listed.value_or(":"))) {
    if (path.starts_with(scratch.path().string())) continue;
    const std::optional<std::string> text = read_file(path);
    std::error_code ignored;
    const auto changed = fs::last_write_time(path, ignored);
    if (!text || (changed > started && changed <= fs::file_time_type::clock::now())) built.settled = false;
    built.dependencies.push_back({path, sha256(text.value_or(""))});
  }
  return built;
}

bool is_current(const Dependency& dependency) {
  const std::optional<std::string> text = read_file(dependency.path);
  return text && sha256(*text) == dependency.digest;
}

// Loading a private copy keeps the code safe from whatever later happens to the cache.
std::shared_ptr<SharedObject> load(const std::string& object) {
  const TemporaryFolder scratch;
  const fs::path path = scratch.path() / "built.so";
  write_scratch(path, object);
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error({}, fmt::format("cannot load what the C++ compiler built: {}", ::dlerror()),
                "define each function that the file calls; if the temporary folder forbids running code, set TMPDIR");
  }
  return std::make_shared<SharedObject>(handle);
}

Built find_or_build(const HostBuild& build) {
  std::vector<std::string> command = compiler_command();
  std::string inputs;
  for (const std::string& word : command) {
    if (const auto program = find_program(word)) inputs += file_identity(*program);
  }
  command.insert(command.end(), {"-std=c++20", "-shared", "-fPIC"});
  if (build.public_headers) {
    for (const fs::path& folder : public_include_folders()) command.push_back("-I" + folder.string());
  }
  command.insert(command.end(), build.flags.begin(), build.flags.end());

  const std::optional<std::string> source = build.file.empty() ? build.text : read_file(build.file);
  if (!source) throw Error({}, fmt::format("cannot read the file '{}'", build.file.string()));
  for (const auto& [name, text] : build.headers) inputs += digest_of({name, text});
  for (const char* search : {"CPATH", "CPLUS_INCLUDE_PATH"}) inputs += digest_of({environment(search)});
  const std::string key = digest_of({"host build 1", to_bytes(command), inputs, build.file.string(), *source,
                                     build.link_kiln ? library_path().string() : ""});

  const DiskCache cache = DiskCache::from_environment();
  std::optional<Built> stored = from_bytes<Built>(cache.get(key));
  if (stored && std::ranges::all_of(stored->dependencies, is_current)) return std::move(*stored);
  Built built = run_compiler(build, std::move(command));
  if (built.settled) cache.put(key, to_bytes(built));
  return built;
}

}  // namespace

SharedObject::~SharedObject() { ::dlclose(handle_); }

void* SharedObject::symbol(const char* name) const { return ::dlsym(handle_, name); }

std::shared_ptr<SharedObject> build_shared_object(const HostBuild& build) {
  const std::string object = find_or_build(build).object;
  if (!build.keep_loaded) return load(object);
  static std::mutex mutex;
  static auto& kept = *new std::map<std::string, std::shared_ptr<SharedObject>>;
  const std::string key = sha256(object);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<SharedObject>& loaded = kept[key];
  if (!loaded) loaded = load(object);
  return loaded;
}

}  // namespace kiln::runtime
