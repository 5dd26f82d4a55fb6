// Turns printed CUDA source into C++ that the host can build and the emulator can follow.
#pragma once

#include <string>
#include <string_view>

namespace kiln::runtime::emulator {

struct Instrumented {
  /// The source, line for line. Each statement of the kernel records its line, each loop counts its trips, and
  /// `__grid_constant__` parameters are references. `extern "C" void kiln_start(void* const* parameters)` follows.
  std::string text;
  int parameters = 0;
  int max_threads = 0, min_blocks = 0, cluster = 1;  // from the kernel's attributes; 0 where it has none
};

/// Throws `InternalError` if `source` does not define the kernel `entry`.
Instrumented instrument(std::string_view source, std::string_view entry);

}  // namespace kiln::runtime::emulator
