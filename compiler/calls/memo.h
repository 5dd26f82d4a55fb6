// The functions that operators have needed so far.
#pragma once

#include <kiln/ops/define/launcher.h>

#include <utility>

namespace kiln::ops {

/// `make(settings)`, whatever other `Params` the caller has read, and the options that compile it as they say.
std::pair<Kernel, CompileOptions> trace(KernelMaker make, Settings settings, const Hooks& hooks = {});

/// Traces `make(settings)` the first time; after that it takes no lock. The result lasts until the process ends.
const Function& memoized(const Device& device, KernelMaker make, const Settings& settings, const Hooks& hooks);

}  // namespace kiln::ops
