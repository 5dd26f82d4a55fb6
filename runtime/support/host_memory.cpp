#include "runtime/support/host_memory.h"

#include <fmt/format.h>
#include <kiln/error.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>

#include "runtime/support/fork_gate.h"

namespace kiln::runtime {
namespace {

struct Allocations {
  Mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t> ends;  // by start
};

// Each allocation keeps it alive, as a static array may be freed after this file's statics.
const std::shared_ptr<Allocations>& allocations() {
  static const auto all = std::make_shared<Allocations>();
  return all;
}

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

std::shared_ptr<void> allocate_on_host(std::size_t bytes) {
  // Pages from calloc cost nothing until they are touched.
  std::size_t room = bytes + 256;
  const std::shared_ptr<void> whole(std::calloc(room, 1), [](void* memory) { std::free(memory); });
  void* start = whole.get();
  if (start == nullptr) throw Error({}, fmt::format("the host has no room for {} bytes", bytes));
  std::shared_ptr<void> aligned(std::align(256, bytes, start, room), [whole, all = allocations()](void* freed) {
    const std::scoped_lock lock(all->mutex);
    all->ends.erase(number_of(freed));
  });
  const std::scoped_lock lock(allocations()->mutex);
  allocations()->ends[number_of(start)] = number_of(start) + bytes;
  return aligned;
}

bool may_touch(const void* base, const void* first, std::size_t bytes) {
  const std::uintptr_t at = number_of(first);
  {
    Allocations& all = *allocations();
    const std::scoped_lock lock(all.mutex);
    if (auto after = all.ends.upper_bound(number_of(base)); after != all.ends.begin()) {
      const auto [start, end] = *--after;
      if (number_of(base) < end) return at >= start && at < end && bytes <= end - at;
    }
  }
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(at / page * page), 1, &resident) == 0;
}

}  // namespace kiln::runtime
