// Asynchronous copies: cp.async, st.async and TMA. Their accesses are checked when they start, and made when they end.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ranges>
#include <utility>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

constexpr int chunk_bytes = 16;

// Other clusters may add to the same words at the same time. Like the hardware, it takes subnormal f32 for zero.
void add(const Transfer& transfer, DType type) {
  const int bits = bit_width(type);
  const auto flushed = [&](std::uint32_t code) {
    return type == f32 && (code & 0x7f800000) == 0 ? code & 0x80000000 : code;
  };
  for (int at = 0; at < transfer.bytes; at += 4) {
    std::uint32_t terms = 0;
    std::memcpy(&terms, transfer.from + at, 4);
    const auto sum_with = [&](std::uint32_t old) {
      std::uint32_t sums = 0;
      for (int shift = 0; shift < 32; shift += bits) {
        const auto value = [&](std::uint32_t word) {
          return decode_value(type, flushed(word >> shift & ~0U >> (32 - bits)));
        };
        sums |= flushed(static_cast<std::uint32_t>(encode_value(type, value(old) + value(terms)))) << shift;
      }
      return sums;
    };
    const std::atomic_ref word(*reinterpret_cast<std::uint32_t*>(transfer.to + at));
    for (std::uint32_t old = word; !word.compare_exchange_weak(old, sum_with(old));) continue;
  }
}

void make(std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : transfers) {
    if (transfer.added) {
      add(transfer, *transfer.added);
      continue;
    }
    if (transfer.valid > 0) std::memcpy(transfer.to, transfer.from, transfer.valid);
    std::memset(transfer.to + transfer.valid, 0, transfer.bytes - transfer.valid);
  }
  transfers.clear();
}

// `global_what` is null where the two ends of a copy finish together.
Batch& open_batch(const Thread& thread, Batches& batches, const char* what, const char* global_what) {
  if (!std::exchange(batches.open, true)) {
    const std::uint32_t shared = thread.cluster().add_ticket(thread, what, thread.block->rank);
    const std::uint32_t global = global_what != nullptr ? thread.cluster().add_ticket(thread, global_what, -1) : shared;
    batches.list.push_back({{}, shared, global, batches.commits});
  }
  return batches.list.back();
}

void wait_for(Thread& thread, Batches& batches, int groups_left, bool only_shared) {
  const auto ends = [&](const Batch& batch) { return batch.group + groups_left < batches.commits; };
  const auto see_end = [&](std::uint32_t ticket) {
    Epoch& waited = thread.cluster().tickets[ticket].waited;
    if (waited.time == 0) waited = thread.now();
  };
  // Older batches may linger, but the last wait has dealt with them.
  for (auto batch = batches.list.rbegin(); batch != batches.list.rend(); ++batch) {
    if (!ends(*batch)) continue;
    if (only_shared && thread.cluster().tickets[batch->shared_ticket].waited.time != 0) break;
    make(batch->transfers);
    see_end(batch->shared_ticket);
    if (!only_shared) see_end(batch->global_ticket);
  }
  if (!only_shared) std::erase_if(batches.list, ends);
}

// Sixteen bytes of a box, of which the first `valid` are inside the map.
struct Chunk {
  std::int64_t shared = 0;
  std::uint64_t global = 0;  // bytes from the map's base, modulo 2^64
  int valid = 0;
};

void check_box(const Thread& thread, const PlainTensorMap& map, int offset, std::span<const int> coordinates) {
  if (coordinates.size() != map.rank) {
    thread.report(fmt::format("TMA is given {} coordinates for a map of rank {}", coordinates.size(), map.rank));
  }
  if (std::int64_t{coordinates[0]} * map.element_bytes % chunk_bytes != 0) {
    thread.report(fmt::format("misaligned: a TMA box starts at element {}, off a 16-byte boundary", coordinates[0]));
  }
  // The widest swizzle follows the address on an H100, wherever a box starts.
  const int alignment = map.swizzle_bytes == 128 ? 128 : 8 * static_cast<int>(map.swizzle_bytes);
  if (offset % alignment != 0) {
    thread.report(fmt::format("misaligned: this TMA box needs shared memory aligned to {} bytes, not offset {}",
                              alignment, offset));
  }
  std::uint64_t bytes = map.element_bytes;
  for (std::uint32_t axis = 0; axis < map.rank; ++axis) bytes *= map.box[axis];
  if (bytes > static_cast<std::uint64_t>(thread.launch().program.shared_bytes)) {
    thread.report(fmt::format("out of bounds: a TMA box of {} bytes is larger than shared memory", bytes));
  }
}

std::vector<Chunk> chunks_of(const Thread& thread, const PlainTensorMap& map, int offset,
                             std::span<const int> coordinates) {
  check_box(thread, map, offset, coordinates);
  const std::int64_t start = std::int64_t{coordinates[0]} * map.element_bytes;
  const std::int64_t end = start + std::int64_t{map.box[0]} * map.element_bytes;
  const auto limit = static_cast<std::int64_t>(map.extents[0] * map.element_bytes);
  std::uint32_t lines = 1;
  for (std::uint32_t axis = 1; axis < map.rank; ++axis) lines *= map.box[axis];

  std::vector<Chunk> chunks;
  std::int64_t shared = offset;
  for (std::uint32_t line = 0; line < lines; ++line) {
    std::uint64_t global = 0;
    bool inside = true;
    for (std::uint32_t axis = 1, rest = line; axis < map.rank; rest /= map.box[axis++]) {
      const auto index = static_cast<std::uint64_t>(std::int64_t{coordinates[axis]} + rest % map.box[axis]);
      inside = inside && index < map.extents[axis];
      global += index * map.strides[axis - 1];
    }
    for (std::int64_t at = start; at < end; at += chunk_bytes, shared += chunk_bytes) {
      const std::int64_t valid = inside && at >= 0 ? std::clamp<std::int64_t>(limit - at, 0, chunk_bytes) : 0;
      chunks.push_back({swizzled(shared, static_cast<int>(map.swizzle_bytes)), global + at, static_cast<int>(valid)});
    }
  }
  return chunks;
}

char* touch_chunk(Thread& thread, const MapParameter& map, Use use, const Chunk& chunk, int bytes,
                  std::uint32_t ticket) {
  if (map.region == nullptr) {
    if (changes(use)) thread.report("out of bounds: TMA stores through the map of an empty tensor");
    return static_cast<char*>(map.map.base);
  }
  return touch_global(thread, {use, map.map.base, static_cast<std::int64_t>(2 * chunk.global), 2 * bytes,
                               2 * chunk_bytes, ticket, map.region});
}

}  // namespace

void copy_async(Thread& thread, int bytes, int offset, const void* base, std::int64_t nibble, int valid_bytes) {
  thread.require(thread.launch().version >= 80, "cp.async");
  if ((bytes != 4 && bytes != 8 && bytes != 16) || valid_bytes < 0 || valid_bytes > bytes) {
    thread.report(fmt::format("cp.async cannot copy {} bytes of {}", valid_bytes, bytes));
  }
  Batch& batch = open_batch(thread, thread.copies, "a cp.async copy", nullptr);
  const char* from =
      valid_bytes == 0
          ? nullptr
          : touch_global(thread, {Use::copy_read, base, nibble, 2 * valid_bytes, 2 * bytes, batch.global_ticket});
  char* to =
      touch_shared(thread, *thread.block, Use::copy_write, 2 * std::int64_t{offset}, 2 * bytes, batch.shared_ticket);
  batch.transfers.push_back({to, from, bytes, valid_bytes});
  if (thread.launch().ends_at_once()) make(batch.transfers);
}

void commit(Batches& batches) {
  ++batches.commits;
  batches.open = false;
}

void wait_copies(Thread& thread, int groups_left) { wait_for(thread, thread.copies, groups_left, false); }

// The thread's copies are an agent of their own, whose time is the number of tickets made, so that one arrival stands
// for all earlier copies.
void arrive_after_copies(Thread& thread, int offset) {
  Mbarrier& barrier = find_barrier(thread, *thread.block, offset);
  Cluster& cluster = thread.cluster();
  Batches& copies = thread.copies;
  if (copies.agent == 0) copies.agent = cluster.add_agent();
  copies.open = false;
  const Epoch issued = {copies.agent, static_cast<std::uint32_t>(cluster.tickets.size())};
  for (const Batch& batch : std::views::reverse(copies.list)) {
    Epoch& signalled = cluster.tickets[batch.shared_ticket].signalled;
    if (signalled.time != 0) break;
    signalled = issued;
  }
  cluster.start_async(barrier, [&copies, &cluster, &barrier, issued, line = thread.line()] {
    for (Batch& batch : std::views::reverse(copies.list)) {
      if (batch.shared_ticket >= issued.time) continue;
      if (std::exchange(batch.arrived, true)) break;
      make(batch.transfers);
    }
    barrier.gate.gathered.learn(issued, Path::any);
    signal(cluster.launch, line, barrier, 1, 0);
  });
}

void send_to_rank(Thread& thread, int offset, int barrier, int rank, std::string_view bytes) {
  thread.require(thread.launch().version >= 90, "st.async");
  Cluster& cluster = thread.cluster();
  Block& block = cluster.blocks.at(rank);
  Mbarrier& signalled = find_barrier(thread, block, barrier, true);
  const std::uint32_t ticket = cluster.add_ticket(thread, "an st.async write", rank);
  const int size = static_cast<int>(bytes.size());
  char* to = touch_shared(thread, block, Use::sent_write, 2 * std::int64_t{offset}, 2 * size, ticket);
  cluster.start_async(signalled, [&cluster, &signalled, ticket, to, size, held = std::string(bytes)] {
    std::ranges::copy(held, to);
    Ticket& own = cluster.tickets[ticket];
    own.signalled = signal(cluster.launch, own.line, signalled, 0, size);
  });
}

const MapParameter& find_map(const Thread& thread, const void* address) {
  thread.require(thread.launch().version >= 90, "TMA");
  const std::vector<MapParameter>& maps = thread.launch().maps;
  const auto found = std::ranges::find(maps, address, &MapParameter::address);
  if (found == maps.end()) thread.report("a tensor map must be a __grid_constant__ parameter, not a copy of one");
  return *found;
}

void tma_load(Thread& thread, int offset, const void* map, int barrier, int mask, std::span<const int> coordinates) {
  Cluster& cluster = thread.cluster();
  const MapParameter& parameter = find_map(thread, map);
  const std::vector<Chunk> chunks = chunks_of(thread, parameter.map, offset, coordinates);
  if (mask < 0) mask = 1 << thread.block->rank;
  if (mask == 0 || mask >> cluster.blocks.size() != 0) {
    thread.report(fmt::format("the multicast mask {:#b} does not fit a cluster of {}", mask, cluster.blocks.size()));
  }
  for (Block& block : cluster.blocks) {
    if ((mask >> block.rank & 1) == 0) continue;
    Mbarrier& signalled = find_barrier(thread, block, barrier, true);
    const std::uint32_t ticket = cluster.add_ticket(thread, "a TMA load", block.rank);
    std::vector<Transfer> transfers;
    transfers.reserve(chunks.size());
    for (const Chunk& chunk : chunks) {
      const char* from = nullptr;
      if (chunk.valid > 0) from = touch_chunk(thread, parameter, Use::tma_read, chunk, chunk.valid, ticket);
      char* to = touch_shared(thread, block, Use::tma_write, 2 * chunk.shared, 2 * chunk_bytes, ticket);
      transfers.push_back({to, from, chunk_bytes, chunk.valid});
    }
    cluster.start_async(signalled, [&cluster, &signalled, ticket, transfers = std::move(transfers)]() mutable {
      const int bytes = static_cast<int>(transfers.size()) * chunk_bytes;
      make(transfers);
      Ticket& own = cluster.tickets[ticket];
      own.signalled = signal(cluster.launch, own.line, signalled, 0, bytes);
    });
  }
}

void tma_prefetch(const Thread& thread, const void* map, std::span<const int> coordinates) {
  check_box(thread, find_map(thread, map).map, 0, coordinates);
}

void tma_store(Thread& thread, int offset, const void* map, bool adds, std::span<const int> coordinates) {
  const MapParameter& parameter = find_map(thread, map);
  if (adds && !is_float(parameter.map.added)) thread.report("TMA adds through a map that names no float");
  if (std::ranges::min(coordinates) < 0)
    thread.report("a TMA store with a negative coordinate is an illegal instruction");
  Batch& batch = open_batch(thread, thread.stores, "a TMA store to finish reading", "a TMA store");
  for (const Chunk& chunk : chunks_of(thread, parameter.map, offset, coordinates)) {
    // A store clips only whole chunks.
    if (chunk.valid == 0) continue;
    const char* from =
        touch_shared(thread, *thread.block, Use::tma_read, 2 * chunk.shared, 2 * chunk_bytes, batch.shared_ticket);
    char* to = touch_chunk(thread, parameter, adds ? Use::tma_update : Use::tma_write, chunk, chunk_bytes,
                           batch.global_ticket);
    batch.transfers.push_back(
        {to, from, chunk_bytes, chunk_bytes, adds ? std::optional(parameter.map.added) : std::nullopt});
  }
  if (thread.launch().ends_at_once()) make(batch.transfers);
}

void wait_stores(Thread& thread, int groups_left, bool only_reads) {
  wait_for(thread, thread.stores, groups_left, only_reads);
}

}  // namespace kiln::runtime::emulator
