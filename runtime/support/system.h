// Files, the environment and processes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime {

/// Empty if the variable is not set.
std::string environment(const char* name);

/// Nothing unless `path` is a regular file that can be read.
std::optional<std::string> read_file(const std::filesystem::path& path);
/// Writes beside `path` and renames, so that a reader sees the old file or the new one, which has the old one's mode.
/// On failure it leaves nothing behind, and `errno` says why.
bool replace_file(const std::filesystem::path& path, std::string_view bytes);
/// The real path, size and time of a file, which change when it is replaced.
std::string file_identity(const std::filesystem::path& path);

/// A new private folder that is removed with this object.
class TemporaryFolder {
 public:
  /// In `TMPDIR`, else /tmp. Throws `Error`.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Looks `name` up in `PATH`, unless it holds a slash.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct ProcessResult {
  bool succeeded = false;
  std::string output;  // standard output and error together
};

/// Runs a program to its end, without a shell. Throws `Error` if it cannot start.
ProcessResult run_process(const std::vector<std::string>& command);

}  // namespace kiln::runtime
