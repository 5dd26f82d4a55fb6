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

/// Notes that the command has read a file, which nothing may then replace. `what` completes "it is ...". The argument
/// `inout` may rewrite its own.
void protect(const std::filesystem::path& path, std::string what, std::string inout = {});

/// Notes that the command will write `path` for `purpose`, an option or an argument. So that a long run is not wasted,
/// it refuses a path that is protected, is another purpose's, is a folder or lies in none.
void claim(const std::filesystem::path& path, const std::string& purpose);

/// Paths and their new contents.
using Files = std::vector<std::pair<std::filesystem::path, std::string>>;

/// Replaces each file, which must be claimed, by a rename once all have been written in full. Links are followed and
/// permissions kept. Devices and pipes are written in place.
void write_files(const Files& files);

void write_standard_output(std::string_view text);

}  // namespace kiln::kilnc
