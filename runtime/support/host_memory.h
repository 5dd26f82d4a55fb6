// The memory of the devices that run on the host.
#pragma once

#include <cstddef>
#include <memory>

namespace kiln::runtime {

/// Zeros, aligned to 256 bytes. Throws `Error` if there is no room.
std::shared_ptr<void> allocate_on_host(std::size_t bytes);

/// Whether an access that starts from the pointer `base` may touch `bytes` at `first`, all in one page. If `base`
/// points into a live result of `allocate_on_host`, they must lie in it too. Other memory is the caller's, and need
/// only exist.
bool may_touch(const void* base, const void* first, std::size_t bytes);

}  // namespace kiln::runtime
