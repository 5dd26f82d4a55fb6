// What each GPU architecture offers.
#pragma once

#include <string>
#include <string_view>

namespace kiln::compiler {

struct Target {
  std::string arch;
  int version = 0;                              // 75 for sm_75
  int shared_per_block = 0, shared_per_sm = 0;  // bytes
  int threads_per_sm = 0;
  /// What Kiln uses of it. `tma` comes with producer warps, and `setmaxnreg` for their registers.
  bool has_wgmma = false, has_tma = false, has_clusters = false;

  /// Throws `Error` for a name that is no architecture from sm_75 on.
  static Target named(std::string_view arch);

  bool has_async_copy() const { return version >= 80; }
  bool has_dependent_launch() const { return version >= 90; }
  bool has_vector_atomics() const { return version >= 90; }
  bool has_stmatrix() const { return version >= 90; }
  /// The shared memory that the driver takes for each block.
  int reserved_shared() const { return version >= 80 ? 1024 : 0; }
};

}  // namespace kiln::compiler
