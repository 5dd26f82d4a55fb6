// Loads a file of kernels.
#include "compiler/jit/kernel_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/frontend/exports.h"
#include "runtime/support/installation.h"
#include "runtime/support/suggest.h"
#include "runtime/support/system.h"

namespace kiln::jit {

std::shared_ptr<runtime::SharedObject> build_source(const std::filesystem::path& path,
                                                    const std::vector<std::filesystem::path>& include_folders,
                                                    bool cache, std::set<std::filesystem::path>* headers) {
  if (!std::filesystem::is_regular_file(path)) throw Error({}, fmt::format("cannot read the file '{}'", path.string()));
  std::vector<std::filesystem::path> folders = runtime::public_include_folders();
  folders.insert(folders.end(), include_folders.begin(), include_folders.end());
  // Tracing is quick, so the file is not worth optimising. It stays loaded for the exceptions that it may throw.
  return runtime::build_shared_object({.file = path,
                                       .include_folders = folders,
                                       .flags = {"-O0"},
                                       .keep_loaded = true,
                                       .cache = cache,
                                       .headers = headers});
}

KernelFile::KernelFile(const std::filesystem::path& path, const std::vector<std::filesystem::path>& include_folders,
                       bool cache)
    : path_(path.string()) {
  const std::optional<std::string> text = runtime::read_file(path);
  if (!text) throw Error({}, fmt::format("cannot read the file '{}'", path_));
  const std::string extension = path.extension().string();
  if (extension == ".mlir") {
    stored_ = Kernel::from_mlir(*text, path_);
    return;
  }
  if (extension != ".cpp" && extension != ".cc" && extension != ".cxx") {
    throw Error({}, fmt::format("'{}' is not a file of kernels", path_), "give a .cpp with KILN_EXPORTs, or a .mlir");
  }
  library_ = build_source(path, include_folders, cache, &headers_);
  if (names().empty()) {
    throw Error({}, fmt::format("'{}' exports no kernel", path_),
                "add KILN_EXPORT(f); for each function f that returns a Kernel");
  }
}

std::vector<std::string> KernelFile::names() const {
  std::vector<std::string> names = stored_ ? std::vector{stored_->name()} : compiler::export_names(library_->handle());
  std::ranges::sort(names);
  return names;
}

std::string KernelFile::resolve(std::string_view name) const {
  const std::vector<std::string> known = names();
  if (name.empty() && known.size() == 1) return known[0];
  if (std::ranges::find(known, name) != known.end()) return std::string(name);

  if (name.empty())
    throw Error({}, fmt::format("'{}' has {} kernels", path_, known.size()),
                fmt::format("name one of {}", fmt::join(known, ", ")));

  throw Error({}, fmt::format("'{}' has no kernel named '{}'", path_, name), suggest(name, known));
}

Kernel KernelFile::kernel(std::string_view name, const Params& params) const {
  const std::string resolved = resolve(name);
  if (!stored_) return compiler::call_export(library_->handle(), resolved, params);
  if (params.given().empty()) return *stored_;
  throw Error({},
              fmt::format("the parameter '{}' is never read: '{}' is already traced", params.given()[0].name, path_),
              "give parameters to the .cpp that it came from");
}

}  // namespace kiln::jit
