// Entries are spread over sixteen shards, each with its share of the limit, so that a write scans few files.
#include "runtime/cache/disk_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <kiln/error.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <tuple>
#include <vector>

#include "runtime/support/digest.h"
#include "runtime/support/system.h"

namespace kiln::runtime {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t shards = 16;
constexpr std::size_t digest_size = 64;

// An entry or a writer's draft of one. Anything else in the folder is somebody else's.
bool is_ours(const std::string& name) {
  return name.size() >= digest_size && name.find_first_not_of("0123456789abcdef") >= digest_size;
}

void trim(const fs::path& shard, std::uint64_t limit) {
  std::vector<std::tuple<fs::file_time_type, std::uint64_t, fs::path>> files;
  std::uint64_t total = 0;
  std::error_code failure;
  for (fs::directory_iterator at(shard, failure), end; !failure && at != end; at.increment(failure)) {
    std::error_code gone;
    const std::uint64_t size = at->file_size(gone);
    if (gone || !is_ours(at->path().filename().string())) continue;
    files.emplace_back(at->last_write_time(gone), size, at->path());
    total += size;
  }
  std::ranges::sort(files);
  for (const auto& [time, size, path] : files) {
    if (total <= limit) break;
    fs::remove(path, failure);
    total -= size;
  }
}

}  // namespace

DiskCache DiskCache::from_environment() {
  std::uint32_t mebibytes = 1024;
  if (const std::string text = environment("KILN_CACHE_MB"); !text.empty()) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
    if (failure != std::errc() || *end != '\0') {
      throw Error({}, fmt::format("KILN_CACHE_MB is '{}', which is not a whole number", text),
                  "give the cache's limit in MiB, or 0 to turn it off");
    }
  }
  fs::path folder = environment("KILN_CACHE_DIR");
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); folder.empty() && xdg.is_absolute()) folder = xdg / "kiln";
  if (const fs::path home = environment("HOME"); folder.empty() && !home.empty()) folder = home / ".cache/kiln";
  return {folder, std::uint64_t{mebibytes} << 20};
}

fs::path DiskCache::path_of(const std::string& key) const { return folder_ / key.substr(0, 1) / key; }

std::optional<std::string> DiskCache::get(const std::string& key) const {
  if (!enabled()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::optional<std::string> file = read_file(path);
  if (!file || file->size() < digest_size) return std::nullopt;
  std::string bytes = file->substr(digest_size);
  if (!file->starts_with(digest_of({key, bytes}))) return std::nullopt;
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return bytes;
}

void DiskCache::put(const std::string& key, std::string_view bytes) const {
  const std::uint64_t size = digest_size + bytes.size(), share = limit_ / shards;
  if (!enabled() || size > share) return;
  const fs::path path = path_of(key);
  // Entries hold code that will be run, so a folder that Kiln makes is its owner's alone.
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored)) fs::permissions(folder_, fs::perms::owner_all, ignored);
  fs::create_directory(path.parent_path(), ignored);
  if (replace_file(path, digest_of({key, bytes}).append(bytes))) trim(path.parent_path(), share);
}

}  // namespace kiln::runtime
