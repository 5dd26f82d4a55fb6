// A file's cache entry is found by what the preprocessor makes of it, so it cannot miss a change in any header.
#include "runtime/support/host_compiler.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <map>
#include <set>
#include <sstream>
#include <system_error>

#include "runtime/cache/archive.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/support/digest.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/installation.h"
#include "runtime/support/system.h"

namespace kiln::runtime {

namespace fs = std::filesystem;

namespace {

using Command = std::vector<std::string>;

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

// The files that the preprocessor entered, which it marks with lines such as: # 1 "a.h" 1
std::set<fs::path> headers_in(const std::string& preprocessed) {
  std::set<fs::path> headers;
  constexpr std::string_view mark = "\n# 1 \"";
  for (std::size_t at = preprocessed.find(mark); at != std::string::npos; at = preprocessed.find(mark, at)) {
    std::string name;
    for (at += mark.size(); at + 3 < preprocessed.size() && preprocessed[at] != '"'; ++at) {
      unsigned char letter = preprocessed[at];
      if (letter == '\\') {
        const char* escape = &preprocessed[++at];
        letter = *escape == 'n' ? '\n' : *escape == 't' ? '\t' : *escape;
        at += std::max<std::ptrdiff_t>(std::from_chars(escape, escape + 3, letter, 8).ptr - escape - 1, 0);
      }
      name += static_cast<char>(letter);
    }
    if (preprocessed.compare(at, 3, "\" 1") == 0) headers.insert(name);
  }
  return headers;
}

class Compiler {
 public:
  explicit Compiler(const HostBuild& build) : build_(build), command_(compiler_command()) {
    for (const std::string& word : command_) {
      if (const auto program = find_program(word)) identity_ += file_identity(*program);
    }
    command_.insert(command_.end(), {"-std=c++20", "-fPIC"});
    for (const fs::path& folder : build.include_folders) command_.push_back("-I" + as_operand(folder));
    command_.insert(command_.end(), build.flags.begin(), build.flags.end());
  }

  // All that the compiler would read.
  std::string read() const { return build_.file.empty() ? build_.text : run({"-E"}, {}); }

  std::string key_for(const std::string& read) const {
    // The preprocessor drops spaces, but `std::source_location` counts them.
    return digest_of({"host build 2", to_bytes(command_), identity_, read, read_file(build_.file).value_or(""),
                      build_.link_kiln ? library_path().string() : ""});
  }

  std::string compile() const {
    // What a file exports, the loader may bind to another file's copy. For g++'s static data it always does.
    const TemporaryFolder scratch;
    const fs::path exports = scratch.path() / "exports.map";
    write_scratch(exports, "{ global: kiln_*; local: *; };\n");
    return run({"-shared", "-Xlinker", "--version-script=" + exports.string()},
               build_.link_kiln ? Command{"-x", "none", library_path().string()} : Command{});
  }

 private:
  std::string run(const Command& options, const Command& libraries) const {
    const TemporaryFolder scratch;
    const fs::path output = scratch.path() / "built",
                   source = build_.file.empty() ? scratch.path() / "source.cpp" : build_.file;
    if (build_.file.empty()) write_scratch(source, build_.text);
    Command command = command_;
    for (const Command& words : {options, {"-o", output.string(), "-x", "c++", as_operand(source)}, libraries})
      command.insert(command.end(), words.begin(), words.end());

    ProcessResult result = run_process(command);
    std::optional<std::string> bytes = read_file(output);
    if (result.succeeded && bytes) return std::move(*bytes);
    constexpr std::size_t most = 8000;
    if (result.output.size() > most) result.output = result.output.substr(0, result.output.rfind('\n', most)) + "\n...";
    while (result.output.ends_with('\n')) result.output.pop_back();
    throw Error(fmt::format("{}\nerror: {} could not build {}", result.output, command[0],
                            build_.file.empty() ? "the generated source" : build_.file.string()));
  }

  const HostBuild& build_;
  Command command_;
  std::string identity_;
};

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

std::string find_or_build(const HostBuild& build) {
  const Compiler compiler(build);
  const std::string read = compiler.read(), key = compiler.key_for(read);
  if (build.headers != nullptr) *build.headers = headers_in(read);
  const DiskCache cache = build.cache ? DiskCache::from_environment() : DiskCache({}, 0);
  if (std::optional<std::string> stored = cache.get(key)) return std::move(*stored);
  std::string object = compiler.compile();
  // A file may have been edited meanwhile.
  if (build.cache && compiler.key_for(compiler.read()) == key) cache.put(key, object);
  return object;
}

}  // namespace

SharedObject::~SharedObject() { ::dlclose(handle_); }

void* SharedObject::symbol(const char* name) const { return ::dlsym(handle_, name); }

std::shared_ptr<SharedObject> build_shared_object(const HostBuild& build) {
  const ForkGuard guard;
  const std::string object = find_or_build(build);
  if (!build.keep_loaded) return load(object);
  static Mutex mutex;
  static auto& kept = *new std::map<std::string, std::shared_ptr<SharedObject>>;
  const std::string key = sha256(object);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<SharedObject>& loaded = kept[key];
  if (!loaded) loaded = load(object);
  return loaded;
}

}  // namespace kiln::runtime
