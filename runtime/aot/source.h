// The C file of an ahead-of-time library.
#pragma once

#include <string>
#include <vector>

#include "runtime/launch/program.h"

namespace kiln::runtime::aot {

/// One compiled variant. Either image may be empty.
struct Embedded {
  Program program;
  std::string cubin, ptx;
};

/// The text of NAME.c. A call runs the first of `variants` that suits the GPU and its arguments.
std::string source_text(const std::string& name, const std::vector<Embedded>& variants, const Schedule& schedule = {});

}  // namespace kiln::runtime::aot
