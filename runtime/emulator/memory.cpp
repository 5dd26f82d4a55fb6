// Accesses to shared and global memory, checked for bounds, alignment and order.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/emulator/instructions.h"
#include "runtime/support/host_memory.h"

namespace kiln::runtime::emulator {
namespace {

constexpr int cell_nibbles = 2 * Cell::bytes;

Access access_by(const Thread& thread, Use use, std::uint64_t nibble, int nibbles, std::uint32_t ticket) {
  return {.nibbles = ~0U >> (cell_nibbles - nibbles) << nibble % cell_nibbles,
          .lanes = 1U << thread.lane,
          .time = is_async(use) ? ticket : thread.now().time,
          .line = thread.line(),
          .warp = static_cast<std::uint16_t>(thread.warp->number),
          .use = use};
}

std::string size_text(int nibbles) { return nibbles == 1 ? "4 bits" : fmt::format("{} bytes", nibbles / 2); }

// Tiles may share memory over time, so several may be named.
std::string shared_place(const Thread& thread, const Block& block, std::int64_t offset) {
  std::vector<std::string_view> names;
  for (const TileReport& tile : thread.launch().program.report.tiles) {
    if (tile.shared && offset >= tile.offset && offset < tile.offset + std::int64_t{tile.bytes} * tile.stages) {
      names.push_back(tile.name);
    }
  }
  return fmt::format("the place is byte {} of the shared memory of block {}{}", offset, block.index,
                     names.empty() ? "" : fmt::format(", in '{}'", fmt::join(names, "' or '")));
}

std::string global_place(const Region* region, const char* address, int high) {
  if (region == nullptr) return fmt::format("the place is address {}", fmt::ptr(address));
  const auto bytes = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) -
                                               reinterpret_cast<std::uintptr_t>(region->base));
  const int bits = bit_width(region->argument->type);
  return fmt::format(
      "the place is {} elements from the start of '{}', which has shape [{}] and strides [{}]",
      bits == 4 ? static_cast<std::int64_t>(2 * static_cast<std::uint64_t>(bytes)) + high : bytes / (bits / 8),
      region->argument->name, fmt::join(region->bound->extents, ", "), fmt::join(region->bound->strides, ", "));
}

[[noreturn]] void report_conflict(const Thread& thread, Use use, const Conflict& conflict, std::string_view space,
                                  const std::string& place) {
  const Access& earlier = conflict.earlier;
  const Thread& other = thread.cluster().warps[earlier.warp].lanes[std::countr_zero(earlier.lanes)];
  const std::vector<std::string> notes = {
      fmt::format("the other access is at {}, by {}", thread.launch().place(earlier.line), other.name()), place};
  const std::string_view now = describe(use), before = describe(earlier.use);
  if (conflict.lacks_only_fence) {
    thread.report(fmt::format("missing proxy fence: {} of {} memory follows {} without one", now, space, before),
                  notes);
  }
  if (is_async(earlier.use)) {
    thread.report(fmt::format("race in {} memory: {} while {} may still be in flight", space, now, before), notes);
  }
  thread.report(fmt::format("race in {} memory: {} is not ordered after {} by another thread", space, now, before),
                notes,
                "iterations of a parallel loop must not touch what another one writes; if they do not, this is a "
                "fault in Kiln");
}

bool holds(const Region& region, const char* address, int high, int nibbles) {
  const auto bytes = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) -
                                               reinterpret_cast<std::uintptr_t>(region.base));
  constexpr std::int64_t far = std::int64_t{1} << 60;
  return bytes > -far && bytes < far && region.bounds.contains(2 * bytes + high, nibbles);
}

// The argument that the access lies in, or null for other memory that it may touch.
const Region* check_bounds(const Thread& thread, const GlobalAccess& access, const char* address, int high) {
  const Launch& launch = thread.launch();
  const Region* named = access.region;
  if (named != nullptr) {
    if (holds(*named, address, high, access.nibbles)) return named;
  } else {
    for (const Region& region : launch.regions) {
      if (region.base != access.base) continue;
      if (holds(region, address, high, access.nibbles)) return &region;
      named = &region;
    }
    if (named == nullptr || launch.loaded_pointers.contains(access.base)) {
      named = nullptr;
      for (const Region& region : launch.regions) {
        if (holds(region, address, high, access.nibbles)) return &region;
      }
      if (may_touch(access.base, address, (access.nibbles + 1) / 2)) return nullptr;
    }
  }
  thread.report(fmt::format("out of bounds: {} of {} lies outside {}", describe(access.use), size_text(access.nibbles),
                            named != nullptr ? fmt::format("'{}'", named->argument->name) : "the device's memory"),
                {global_place(named, address, high)});
}

// Under dependent launch, the grid before may still be running.
void check_earlier_grids(Thread& thread) {
  for (const Warp* warp : thread.block->warps) {
    for (const Thread& other : warp->lanes) {
      if (other.waited_for_grids.time == 0 || !thread.knows(other.waited_for_grids)) continue;
      thread.waited_for_grids = thread.now();
      return;
    }
  }
  thread.report("global memory is used before the wait for earlier grids");
}

}  // namespace

char* touch_shared(const Thread& thread, Block& block, Use use, std::int64_t nibble, int nibbles,
                   std::uint32_t ticket) {
  const Cluster& cluster = thread.cluster();
  const int size = cluster.launch.program.shared_bytes;
  const std::int64_t offset = nibble >> 1;
  if (nibble < 0 || nibble + nibbles > 2 * std::int64_t{size}) {
    thread.report(fmt::format("out of bounds: {} of {} at byte {} of {} bytes of shared memory", describe(use),
                              size_text(nibbles), offset, size));
  }
  if ((nibble & (nibbles - 1)) != 0) {
    thread.report(fmt::format("misaligned: {} of {} in shared memory", describe(use), size_text(nibbles)),
                  {shared_place(thread, block, offset)});
  }
  Cell& cell = block.shared->cells[offset / Cell::bytes];
  const Access access = access_by(thread, use, nibble, nibbles, ticket);
  if ((cell.barriers & access.nibbles) != 0) {
    thread.report(fmt::format("{} touches an mbarrier", describe(use)), {shared_place(thread, block, offset)});
  }
  if (!overwrites(use) && (access.nibbles & ~cell.written) != 0) {
    thread.report(fmt::format("{} of shared memory that nothing has written", describe(use)),
                  {shared_place(thread, block, offset)}, "write or clear a tile before reading it");
  }
  if (const auto conflict = record(cell, access, thread.warp->order, cluster.tickets, Path::shared_fence)) {
    report_conflict(thread, use, *conflict, "shared", shared_place(thread, block, offset));
  }
  return block.shared->bytes.data() + offset;
}

// They keep their NaNs, which show in any result that does depend on them.
void may_stay_unwritten(Thread& thread, int offset, int bytes) {
  for (int at = offset; at < offset + bytes; at += Cell::bytes)
    thread.block->shared->cells.at(at / Cell::bytes).written = ~0U;
}

const char* read_from_rank(Thread& thread, int offset, int rank, int nibbles) {
  Block& block = thread.reach(rank, "a read by another block of its cluster");
  return touch_shared(thread, block, Use::read, 2 * std::int64_t{offset}, nibbles);
}

char* touch_global(Thread& thread, const GlobalAccess& access) {
  const std::uintptr_t place = reinterpret_cast<std::uintptr_t>(access.base) + (access.nibble >> 1);
  auto* address = std::bit_cast<char*>(place);
  const int high = static_cast<int>(access.nibble & 1);
  const std::uint64_t nibble = 2 * place + high;
  const Region* region = check_bounds(thread, access, address, high);
  if ((nibble & (access.alignment - 1)) != 0) {
    thread.report(
        fmt::format("misaligned: {} of {} in global memory", describe(access.use), size_text(access.alignment)),
        {global_place(region, address, high)});
  }
  Cluster& cluster = thread.cluster();
  const Launch& launch = cluster.launch;
  if (launch.program.dependent_launch && thread.waited_for_grids.time == 0 &&
      (region == nullptr || region->argument->kind != Argument::Kind::table)) {
    check_earlier_grids(thread);
  }
  if (region != nullptr && !region->writable()) {
    if (!changes(access.use)) return address;
    if (!launch.loaded_pointers.contains(access.base)) {
      thread.report(fmt::format("{} changes the input '{}'", describe(access.use), region->argument->name));
    }
  }

  const std::uintptr_t index = place / Cell::bytes;
  Cell& cell = thread.block->global_pages[index / Block::page_cells][index % Block::page_cells];
  const Access made = access_by(thread, access.use, nibble, access.nibbles, access.ticket);
  if (overwrites(access.use) ? (made.nibbles & ~cell.written) != 0 : updates(access.use) && !cell.updated) {
    cluster.note_progress();
  }
  if (const auto conflict = record(cell, made, thread.warp->order, cluster.tickets, Path::global_fence)) {
    report_conflict(thread, access.use, *conflict, "global", global_place(region, address, high));
  }
  return address;
}

// Lane l gives row l % 8 of matrix l / 8. Word j of lane l is a pair from matrix j: in row l / 4, the columns from
// 2 * (l % 4); or the same with rows and columns exchanged.
void move_matrices(Thread& thread, bool store, bool transposed, int count, int offset, void* words) {
  struct Operands {
    int offset = 0;
    char* words = nullptr;
  } own{offset, static_cast<char*>(words)};
  if (!thread.gather(store ? "stmatrix" : "ldmatrix", &own)) return;
  Warp& warp = *thread.warp;
  const Launch& launch = thread.launch();
  thread.require(!store || launch.version >= 90, "stmatrix");
  if (count != 1 && count != 2 && count != 4) thread.report("ldmatrix and stmatrix move 1, 2 or 4 matrices");

  for (int lane = 0; lane < warp_size; ++lane) {
    const std::int64_t at = warp.operand<Operands>(lane).offset;
    const int matrix = lane / 8, row = lane % 8;
    if (matrix >= count) {
      if (launch.version < 80 && (at < 0 || at + 16 > launch.program.shared_bytes || at % 16 != 0)) {
        warp.lanes[lane].report("on sm_75 even the lanes that ldmatrix does not use need a valid address");
      }
      continue;
    }
    if (at % 16 != 0) warp.lanes[lane].report("misaligned: a row of ldmatrix or stmatrix must start at 16 bytes");
    // An element is accessed by the lane whose register holds it, not by the one that points at its row.
    const int run = transposed ? 1 : 2;
    for (int column = 0; column < 8; column += run) {
      const int major = transposed ? column : row, minor = transposed ? row : column, holder = 4 * major + minor / 2;
      char* bytes =
          touch_shared(warp.lanes[holder], *thread.block, store ? Use::write : Use::read, 2 * at + 4 * column, 4 * run);
      char* held = warp.operand<Operands>(holder).words + (4 * matrix + 2 * (minor % 2));
      std::memcpy(store ? bytes : held, store ? held : bytes, 2 * run);
    }
  }
  warp.resume();
}

}  // namespace kiln::runtime::emulator
