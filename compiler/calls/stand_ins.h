// Addresses where there is no memory, for the tensors of calls that do not run.
#pragma once

#include <kiln/error.h>

#include <cstdint>

namespace kiln::ops {

constexpr int stand_in_bits = 50, most_stand_ins = 62;

/// Each is far from all others.
inline void* stand_in_address(int number) {
  if (number >= most_stand_ins) throw Error({}, "this call has too many tensors");
  return reinterpret_cast<void*>(static_cast<std::uintptr_t>(number + 1) << stand_in_bits);
}

inline int stand_in_near(const void* address) {
  return static_cast<int>(((reinterpret_cast<std::uintptr_t>(address) >> (stand_in_bits - 1)) + 1) / 2) - 1;
}

/// Where their temporaries start, above all of those.
constexpr std::uintptr_t stand_in_workspace = std::uintptr_t{most_stand_ins + 2} << stand_in_bits;

}  // namespace kiln::ops
