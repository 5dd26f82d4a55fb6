// Where this copy of Kiln lies, and which build it is.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::runtime {

/// Such as "0.1.0".
const char* version();
/// The absolute path of libkiln.so.
const std::filesystem::path& library_path();
/// A text that differs between any two builds of libkiln.so, and stays the same when one is copied.
const std::string& build_identity();
/// Where the public headers are: near the library if it is installed, else in the source tree. Throws `Error`.
std::vector<std::filesystem::path> public_include_folders();

}  // namespace kiln::runtime
