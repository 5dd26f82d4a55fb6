// Reading files, and writing them so that a failure loses nothing.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::kilnc {

/// Throws an `Error` that names the file and the reason, as everything here does.
std::string read_file(const std::filesystem::path& path);

/// Refuses a path that is a folder or lies in none, so that a long run is not wasted on it.
void check_writable(const std::filesystem::path& path);

/// Paths and their new contents.
using Files = std::vector<std::pair<std::filesystem::path, std::string>>;

/// Replaces each file by a rename, once all have been written in full. Links are followed and permissions kept.
/// Devices and pipes are written in place.
void write_files(const Files& files);

void write_standard_output(std::string_view text);

}  // namespace kiln::kilnc
