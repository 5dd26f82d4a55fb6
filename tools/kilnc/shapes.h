// The extents of a kernel's tensors, before its outputs exist.
#pragma once

#include <kiln/view.h>

#include <map>
#include <vector>

#include "runtime/launch/signature.h"

namespace kiln::kilnc {

/// What the command line tells of a call, by the number of the argument or dim.
struct Clues {
  std::map<int, std::vector<std::int64_t>> file_shapes;  // of the right rank; 4-bit rows are counted in bytes
  std::map<int, std::uint64_t> scalars;
  std::map<int, std::int64_t> dims;
  int sm_count = 0;
};

/// The extents of each argument, in elements. Those that have a file keep its shape, so that the launch finds any
/// mismatch. Throws `UsageError` for a dim that nothing determines, and `Error` for clues that cannot be true.
std::vector<Sizes> find_extents(const runtime::Signature& signature, const Clues& clues);

}  // namespace kiln::kilnc
