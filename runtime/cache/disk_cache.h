// A bounded store of byte strings on disk that threads and processes share without locks.
//
// An entry is published by renaming and carries a checksum, so a killed writer or a damaged file reads as a miss. No
// failure of the disk is an error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace kiln::runtime {

class DiskCache {
 public:
  /// An empty `folder` or a `limit` of 0 bytes makes a cache that holds nothing.
  DiskCache(std::filesystem::path folder, std::uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}
  /// In `KILN_CACHE_DIR`, else `XDG_CACHE_HOME`/kiln, else ~/.cache/kiln, with a limit of `KILN_CACHE_MB` or 1024 MiB.
  /// Throws `Error` if that is not a number.
  static DiskCache from_environment();

  /// `key` is a digest.
  std::optional<std::string> get(const std::string& key) const;
  /// Drops the entries that were used longest ago to stay within the limit.
  void put(const std::string& key, std::string_view bytes) const;

  const std::filesystem::path& folder() const { return folder_; }

 private:
  bool enabled() const { return !folder_.empty() && limit_ > 0; }
  std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;
  std::uint64_t limit_;
};

}  // namespace kiln::runtime
