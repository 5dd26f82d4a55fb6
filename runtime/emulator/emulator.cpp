#include "runtime/emulator/emulator.h"

namespace kiln::runtime {

struct EmulatedKernel::Module {};

EmulatedKernel::EmulatedKernel(const Program&) { throw Error("this build has no emulator"); }
EmulatedKernel::~EmulatedKernel() = default;
void EmulatedKernel::launch(std::span<void* const>, std::int64_t, const Call&, const EmulatorOptions&) const {}

}  // namespace kiln::runtime
