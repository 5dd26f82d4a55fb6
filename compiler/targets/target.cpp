#include "compiler/targets/target.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <array>
#include <charconv>

namespace kiln::compiler {
namespace {

struct Limits {
  int version, shared_per_sm_kib, threads_per_sm;
};

constexpr std::array<Limits, 13> known = {{{75, 64, 1024},
                                           {80, 164, 2048},
                                           {86, 100, 1536},
                                           {87, 164, 1536},
                                           {88, 100, 1536},
                                           {89, 100, 1536},
                                           {90, 228, 2048},
                                           {100, 228, 2048},
                                           {101, 228, 1536},
                                           {103, 228, 2048},
                                           {110, 228, 1536},
                                           {120, 100, 1536},
                                           {121, 100, 1536}}};

}  // namespace

Target Target::named(std::string_view arch) {
  int version = 0;
  std::string_view suffix = arch;
  if (arch.starts_with("sm_") && !arch.starts_with("sm_0")) {
    suffix = arch.substr(3);
    suffix.remove_prefix(std::from_chars(suffix.data(), suffix.data() + suffix.size(), version).ptr - suffix.data());
  }
  const bool suffix_fits = suffix.empty() || (suffix == "a" && version >= 90) || (suffix == "f" && version >= 100);
  // Any other from Blackwell on gets the least that any since sm_80 has had.
  Limits limits = {version > 100 ? version : 0, 100, 1536};
  for (const Limits& row : known) {
    if (row.version == version) limits = row;
  }
  if (limits.version == 0 || !suffix_fits) {
    throw Error({}, fmt::format("'{}' is not an architecture that Kiln knows", arch),
                "use sm_75, sm_80, sm_86, sm_89, sm_90a or a later one");
  }
  Target target{std::string(arch), version, 0, limits.shared_per_sm_kib * 1024, limits.threads_per_sm};
  target.has_wgmma = target.has_tma = target.has_clusters = arch == "sm_90a";
  target.shared_per_block = target.shared_per_sm - target.reserved_shared();
  return target;
}

}  // namespace kiln::compiler
