// Counter-based random numbers: the same arguments give the same bits, on every device and schedule.
#pragma once

#include <kiln/value.h>

#include <array>

namespace kiln {

/// Four `u32` words of Philox 4x32-10. The integers count as `u64`: `seed` is the key, and `counter` and `stream` are
/// the low and the high half of the counter.
std::array<Value, 4> random_bits(const Operand& seed, const Operand& counter, const Operand& stream = 0);

/// An `f32` from 0 up to but not including 1: the high 24 bits of the first of those words, times 2^-24.
Value random_uniform(const Operand& seed, const Operand& counter, const Operand& stream = 0);

}  // namespace kiln
