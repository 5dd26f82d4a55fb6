// Files, the environment and processes, over POSIX.
#include "runtime/support/system.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <kiln/error.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <sstream>
#include <system_error>
#include <tuple>

namespace kiln::runtime {
namespace fs = std::filesystem;
namespace {

bool read_all(int file, std::string& bytes) {
  std::array<char, 1 << 14> chunk{};
  while (true) {
    const ssize_t count = ::read(file, chunk.data(), chunk.size());
    if (count > 0) bytes.append(chunk.data(), count);
    if (count == 0) return true;
    if (count < 0 && errno != EINTR) return false;
  }
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::string reason(int code) { return std::generic_category().message(code); }

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<std::string> read_file(const fs::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status = {};
  std::string bytes;
  const bool whole = ::fstat(file, &status) == 0 && S_ISREG(status.st_mode) && read_all(file, bytes);
  ::close(file);
  if (!whole) return std::nullopt;
  return bytes;
}

bool replace_file(const fs::path& path, std::string_view bytes) {
  const std::string draft = fmt::format("{}.{}-{:x}", path.string(), ::getpid(), std::random_device()());
  const int file = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return false;
  struct stat old = {};
  const bool replaces = ::stat(path.c_str(), &old) == 0;
  // Only root may give a file away, but anyone may keep a group of their own.
  if (replaces && ::fchown(file, old.st_uid, old.st_gid) != 0) std::ignore = ::fchown(file, -1, old.st_gid);
  const bool written = (!replaces || ::fchmod(file, old.st_mode & 07777) == 0) && write_all(file, bytes);
  if (::close(file) == 0 && written && ::rename(draft.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  ::unlink(draft.c_str());
  errno = cause;
  return false;
}

std::string file_identity(const fs::path& path) {
  std::error_code ignored;
  return fmt::format("{} {} {}", fs::canonical(path, ignored).string(), fs::file_size(path, ignored),
                     fs::last_write_time(path, ignored).time_since_epoch().count());
}

TemporaryFolder::TemporaryFolder() {
  for (const std::string& parent : {environment("TMPDIR"), std::string("/tmp")}) {
    std::string pattern = parent + "/kiln-XXXXXX";
    if (parent.empty() || ::mkdtemp(pattern.data()) == nullptr) continue;
    path_ = fs::absolute(pattern).lexically_normal();
    return;
  }
  throw Error({}, "cannot make a temporary folder: " + reason(errno), "set TMPDIR to a folder that can be written");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::optional<fs::path> find_program(const std::string& name) {
  const auto runs = [](const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional<fs::path>(name) : std::nullopt;
  const std::string search = environment("PATH");
  std::istringstream folders(search.empty() ? "/usr/bin:/bin" : search);
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && runs(fs::path(folder) / name)) return fs::path(folder) / name;
  }
  return std::nullopt;
}

ProcessResult run_process(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) throw Error({}, "cannot make a pipe: " + reason(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int failure = ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(pipe[1]);

  ProcessResult result;
  if (failure == 0) read_all(pipe[0], result.output);
  ::close(pipe[0]);
  if (failure != 0) throw Error({}, fmt::format("cannot run '{}': {}", command[0], reason(failure)));
  // A host that ignores SIGCHLD leaves no status to collect. That counts as success, so callers check for output too.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  return result;
}

}  // namespace kiln::runtime
