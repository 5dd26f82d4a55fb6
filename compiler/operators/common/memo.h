// The functions that operators have needed so far.
#pragma once

#include <kiln/device.h>
#include <kiln/kernel.h>

#include <utility>

#include "compiler/operators/common/settings.h"

namespace kiln::ops {

/// A kernel of the library. It must read every parameter that it is given.
using KernelMaker = Kernel (*)(const Params&);

/// `make(settings)`, whatever other `Params` the caller has read, and the options that compile it as they say.
std::pair<Kernel, CompileOptions> trace(KernelMaker make, Settings settings);

/// Traces `make(settings)` the first time; after that it takes no lock. The result lasts until the process ends.
const Function& memoized(const Device& device, KernelMaker make, const Settings& settings);

}  // namespace kiln::ops
