// Shows people what the compiler did with a kernel. See docs/kilnc.md.
#pragma once

#include <kiln/compile.h>

#include <string>
#include <string_view>

#include "runtime/launch/program.h"

namespace kiln::inspect {

/// A compiled kernel, as the renderers need it.
struct Subject {
  const runtime::Program& program;
  Resources resources;
  std::string_view log;  // of NVRTC and ptxas

  /// Runs NVRTC if that has not happened yet. The result borrows from `compiled`.
  static Subject of(const Compiled& compiled);
};

std::string text_report(const Subject& subject);

/// One page that loads nothing else. It quotes those of the author's files that can still be read.
std::string html_report(const Subject& subject);

}  // namespace kiln::inspect
