// What has been done to each byte of memory, and whether a new access is ordered after it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/emulator/ordering.h"

namespace kiln::runtime::emulator {

/// The first three are the prelude's MemoryUse. The others are asynchronous, and the last four use the async proxy.
enum class Use : std::uint8_t {
  read,
  write,
  update,
  copy_read,
  copy_write,
  sent_write,
  tma_read,
  tma_write,
  wgmma_read,
  tma_update
};

constexpr bool is_async(Use use) { return use >= Use::copy_read; }
constexpr bool in_async_proxy(Use use) { return use >= Use::tma_read; }
constexpr bool overwrites(Use use) {
  return use == Use::write || use == Use::copy_write || use == Use::sent_write || use == Use::tma_write;
}
constexpr bool updates(Use use) { return use == Use::update || use == Use::tma_update; }
constexpr bool changes(Use use) { return overwrites(use) || updates(use); }
/// Such as "a TMA write".
std::string_view describe(Use use);

/// Stands for asynchronous work. That work is ordered before a thread that knows a moment at which it was seen to end.
struct Ticket {
  Epoch waited, signalled;  // by its own thread's wait; by the end of a phase of an mbarrier
  const char* what = nullptr;
  int line = 0;
  int rank = -1;  // of the block that must not exit before it ends, if any

  bool known_to(const WarpOrder& order, int lane, Path path = Path::any) const {
    return (waited.time != 0 && order.knows(lane, waited, path)) ||
           (signalled.time != 0 && order.knows(lane, signalled, path));
  }
};

/// What some lanes of one warp did to some nibbles of a cell.
struct Access {
  std::uint32_t nibbles = 0, lanes = 0;
  std::uint32_t time = 0;  // for an asynchronous use, the number of its ticket
  int line = 0;
  std::uint16_t warp = 0;  // in the cluster
  Use use = Use::read;
};

/// The history of 16 aligned bytes, without the accesses that later ones have made irrelevant.
struct Cell {
  static constexpr int bytes = 16;

  std::uint32_t written = 0, barriers = 0;  // masks of nibbles
  bool updated = false;                     // whether `others` has ever held an atomic update
  std::vector<Access> writes, others;
};

struct Conflict {
  Access earlier;  // with just the lanes at fault
  bool lacks_only_fence = false;
};

/// Adds `access`, of one lane of the warp with that `order`, to `cell`. Returns an earlier access that it needed to be
/// ordered after, if there is one. `fence` is the proxy fence that covers this memory.
std::optional<Conflict> record(Cell& cell, const Access& access, const WarpOrder& order,
                               const std::vector<Ticket>& tickets, Path fence);

}  // namespace kiln::runtime::emulator
