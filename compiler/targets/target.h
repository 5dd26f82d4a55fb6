// What each GPU architecture offers.
#pragma once

#include <string>
#include <string_view>

namespace kiln::compiler {

struct Target {
  std::string arch;
  int version = 0;                              // 75 for sm_75
  bool hopper = false;                          // sm_90a: wgmma, TMA, clusters and setmaxnreg
  int shared_per_block = 0, shared_per_sm = 0;  // bytes
  int threads_per_sm = 0;

  /// Throws `Error` for a name that is no architecture from sm_75 on.
  static Target named(std::string_view arch);

  bool has_async_copy() const { return version >= 80; }
  bool has_stmatrix() const { return version >= 90; }
  /// The shared memory that the driver takes for each block.
  int reserved_shared() const { return version >= 80 ? 1024 : 0; }
};

}  // namespace kiln::compiler
