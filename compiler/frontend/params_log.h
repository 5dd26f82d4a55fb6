// Lets a kernel check the parameters that were read in order to build it.
#pragma once

namespace kiln::frontend {

/// Forgets which `Params` this thread has read from since the last call. With `check`, first throws if one of those
/// that still live has a parameter that was never read.
void finish_params(bool check);

}  // namespace kiln::frontend
