#include "compiler/frontend/exports.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/support/suggest.h"

namespace kiln::compiler {
namespace {

const detail::Export* last_export_of(void* library) {
  const auto get = reinterpret_cast<const detail::Export* (*)()>(dlsym(library, "kiln_last_export"));
  return get ? get() : nullptr;
}

}  // namespace

std::vector<std::string> export_names(void* library) {
  std::vector<std::string> names;
  for (const auto* entry = last_export_of(library); entry; entry = entry->previous) names.emplace_back(entry->name);
  std::ranges::reverse(names);
  return names;
}

Kernel call_export(void* library, std::string_view name, const Params& params) {
  const std::vector<std::string> names = export_names(library);
  if (names.empty())
    throw Error({}, "this file offers no kernel", "add KILN_EXPORT(f) after a function that returns a Kernel");
  if (name.empty() && names.size() > 1) {
    throw Error({}, "this file offers several kernels", fmt::format("name one of {}", fmt::join(names, ", ")));
  }
  for (const auto* entry = last_export_of(library); entry; entry = entry->previous) {
    if (!name.empty() && name != entry->name) continue;
    Kernel kernel = entry->build(params);
    params.check_all_read();
    return kernel;
  }
  throw Error({}, fmt::format("this file offers no kernel '{}'", name), suggest(name, names));
}

}  // namespace kiln::compiler
