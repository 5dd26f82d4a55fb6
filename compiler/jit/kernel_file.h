// The kernels that a `.cpp` or `.mlir` file offers, for kilnc and Python.
#pragma once

#include <kiln/kernel.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/host_compiler.h"

namespace kiln::jit {

/// Builds a `.cpp` of the language with the host's compiler, remembered by content. It stays loaded.
std::shared_ptr<runtime::SharedObject> build_source(const std::filesystem::path& path,
                                                    const std::vector<std::filesystem::path>& include_folders,
                                                    bool cache = true,
                                                    std::set<std::filesystem::path>* headers = nullptr);

class KernelFile {
 public:
  /// Builds a `.cpp` with the host's compiler, remembered by content, or reads a `.mlir`. Throws `Error`, also for a
  /// file that offers no kernel. Safe to call from many threads.
  explicit KernelFile(const std::filesystem::path& path, const std::vector<std::filesystem::path>& include_folders = {},
                      bool cache = true);

  /// Those that a `.cpp` includes.
  const std::set<std::filesystem::path>& headers() const { return headers_; }

  /// In alphabetical order.
  std::vector<std::string> names() const;
  /// `name` itself, or the only kernel's if it is empty. Throws an `Error` that suggests the nearest name.
  std::string resolve(std::string_view name) const;
  /// Traces the kernel that `resolve` finds. A parameter that it never reads is an error.
  Kernel kernel(std::string_view name, const Params& params) const;

 private:
  std::shared_ptr<runtime::SharedObject> library_;  // of a `.cpp`
  std::optional<Kernel> stored_;                    // of a `.mlir`
  std::string path_;
  std::set<std::filesystem::path> headers_;
};

}  // namespace kiln::jit
