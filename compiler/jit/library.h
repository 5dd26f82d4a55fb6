// Ahead-of-time libraries: a kernel as one C header and one C file that need only the CUDA driver.
#pragma once

#include <kiln/compile.h>

#include <string>
#include <vector>

namespace kiln::jit {

struct LibraryOptions {
  /// The stem of both files and of the C functions, such as NAME_launch. By default it is the kernel's name.
  std::string name;
  std::vector<std::string> archs;
  /// Each target gets a fast variant for `compile.operands`, and others for any strides and alignment.
  CompileOptions compile;
};

struct Library {
  std::string name;
  std::string header;  // NAME.h
  std::string source;  // NAME.c
};

/// Gives the same text from run to run. Throws `Error`.
Library build_library(const Kernel& kernel, const LibraryOptions& options);

}  // namespace kiln::jit
