// NVRTC, loaded on demand.
#pragma once

#include <string>

namespace kiln::runtime {

struct Binary {
  std::string ptx, cubin, log;
  int registers = 0, spill_store_bytes = 0, spill_load_bytes = 0, stack_bytes = 0;
  int nvrtc_version = 0;  // 1209 for 12.9
};

struct NvrtcOptions {
  std::string arch;
  bool line_info = false;
};

/// Whether a driver loads NVRTC's cubins. Without a driver, whose version is then 0, nothing speaks against any.
inline bool driver_runs(int driver_version, int nvrtc_version) {
  return driver_version == 0 || nvrtc_version / 100 <= driver_version / 100;
}

/// Adds a place where pip may have put NVIDIA's wheels to the end of the search.
void add_python_packages_folder(const std::string& folder);
bool has_nvrtc();
/// A text that differs between releases of NVRTC. Like `run_nvrtc`, it throws an `Error` that says what to install.
const std::string& nvrtc_identity();
/// Compiles `source`, which has the one kernel `entry`. Safe to call from many threads.
Binary run_nvrtc(const std::string& source, const std::string& entry, const NvrtcOptions& options);

}  // namespace kiln::runtime
