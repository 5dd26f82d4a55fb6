// File access with errors that name the file.
#include "tools/kilnc/files.h"

#include <fmt/format.h>
#include <kiln/error.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <list>
#include <map>
#include <memory>

#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int error = errno) {
  throw Error(fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(error)));
}

void put(std::FILE* file, std::string_view bytes, const fs::path& name) {
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || std::fflush(file) != 0) {
    fail("write", name);
  }
}

/// Where writing to `path` leads, even if nothing is there yet.
fs::path followed(fs::path path) {
  for (int hops = 0; hops < 40 && fs::is_symlink(path); ++hops) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

struct Protected {
  fs::path path;
  std::string what, inout;
};
std::vector<Protected> protected_files;
std::map<fs::path, std::string> purposes;

/// A file beside its target, which is removed unless it has replaced the target.
class Draft {
 public:
  Draft(const fs::path& target, std::size_t number)
      : target_(followed(target)), path_(target_.parent_path() / fmt::format(".kilnc-{}-{}", getpid(), number)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  void write(std::string_view bytes) const {
    const File file(std::fopen(path_.c_str(), "wbx"));
    if (file && fs::exists(target_)) fs::permissions(path_, fs::status(target_).permissions());
    put(file.get(), bytes, target_);
  }

  void publish() const {
    if (std::rename(path_.c_str(), target_.c_str()) != 0) fail("write", target_);
  }

 private:
  fs::path target_, path_;
};

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("read", path);
  std::string bytes;
  char piece[1 << 16];
  while (const std::size_t count = std::fread(piece, 1, sizeof piece, file.get())) bytes.append(piece, count);
  if (std::ferror(file.get())) fail("read", path);
  return bytes;
}

void protect(const fs::path& path, std::string what, std::string inout) {
  protected_files.push_back({path, std::move(what), std::move(inout)});
}

void claim(const fs::path& path, const std::string& purpose) {
  if (fs::is_directory(path)) fail("write", path, EISDIR);
  const fs::path existing = fs::exists(path) ? path : fs::absolute(path).parent_path();
  if (access(existing.c_str(), W_OK) != 0) fail("write", path);
  if (fs::is_other(path)) return;
  for (const Protected& read : protected_files) {
    if (std::error_code ignored; read.inout != purpose && fs::equivalent(path, read.path, ignored)) {
      throw UsageError(fmt::format("{} would overwrite {}, which is {}", purpose, path.string(), read.what));
    }
  }
  const std::string& first = purposes.try_emplace(weakly_canonical(absolute(followed(path))), purpose).first->second;
  if (first != purpose)
    throw UsageError(fmt::format("{} would be written to {}, as {} is", purpose, path.string(), first));
}

void write_files(const Files& files) {
  std::list<Draft> drafts;
  for (const auto& [path, bytes] : files) {
    if (fs::is_other(fs::status(path))) {
      put(File(std::fopen(path.c_str(), "wb")).get(), bytes, path);
    } else {
      drafts.emplace_back(path, drafts.size()).write(bytes);
    }
  }
  for (const Draft& draft : drafts) draft.publish();
}

void write_standard_output(std::string_view text) { put(stdout, text, "to standard output"); }

}  // namespace kiln::kilnc
