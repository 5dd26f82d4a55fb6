// Barriers in shared memory, which count arrivals and bytes.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

constexpr int count_limit = 1 << 20;
constexpr int barrier_nibbles = 16;

void check_bytes(const Thread& thread, int bytes) {
  thread.require(thread.launch().version >= 90, "mbarrier that counts bytes");
  if (bytes < 0 || bytes >= count_limit) thread.report(fmt::format("an mbarrier cannot expect {} bytes", bytes));
}

}  // namespace

void init_barrier(Thread& thread, int offset, int count) {
  thread.require(thread.launch().version >= 80, "mbarrier");
  if (count < 1 || count >= count_limit) thread.report(fmt::format("an mbarrier cannot count {} arrivals", count));
  Block& block = *thread.block;
  touch_shared(thread, block, Use::write, 2 * std::int64_t{offset}, barrier_nibbles);
  block.shared->cells[offset / Cell::bytes].barriers |= 0xffffU << 2 * (offset % Cell::bytes);
  block.mbarriers[offset] = {.offset = offset,
                             .count = count,
                             .missing_arrivals = count,
                             .phases = {thread.cluster().add_agent(), 0},
                             .initialised = thread.now(),
                             .line = thread.line()};
}

void fence_barrier_init(Thread& thread) {
  for (auto& [offset, barrier] : thread.block->mbarriers) {
    if (thread.knows(barrier.initialised)) barrier.fences.push_back(thread.now());
  }
}

Mbarrier& find_barrier(const Thread& thread, Block& block, int offset, bool for_tma) {
  const auto found = block.mbarriers.find(offset);
  if (found == block.mbarriers.end()) {
    thread.report(fmt::format("no mbarrier has been initialised at offset {} of block {}", offset, block.index));
  }
  Mbarrier& barrier = found->second;
  const auto origin = [&] {
    return fmt::format("it is at offset {} of block {}, initialised at {}", offset, block.index,
                       thread.launch().place(barrier.line));
  };
  if (!thread.knows(barrier.initialised)) {
    thread.report("race in shared memory: the use of an mbarrier is not ordered after its initialisation", {origin()});
  }
  if (for_tma && !thread.knows(barrier.initialised, Path::shared_fence) &&
      std::ranges::none_of(barrier.fences, [&](Epoch fence) { return thread.knows(fence); })) {
    thread.report("missing proxy fence: TMA uses an mbarrier with no fence after its initialisation", {origin()});
  }
  return barrier;
}

Epoch signal(const Launch& launch, int line, Mbarrier& barrier, int arrivals, int bytes) {
  const Epoch end = {barrier.phases.agent, barrier.phases.time + 1};
  barrier.missing_arrivals -= arrivals;
  barrier.missing_bytes -= bytes;
  if (barrier.missing_arrivals < 0) {
    launch.report(line, fmt::format("the mbarrier at offset {} gets more than its {} arrivals in one phase",
                                    barrier.offset, barrier.count));
  }
  if (barrier.missing_arrivals == 0 && barrier.missing_bytes == 0) {
    barrier.phases = end;
    barrier.missing_arrivals = barrier.count;
    barrier.gate.gathered.learn(end, Path::any);
    barrier.ended = barrier.gate.snapshot();
    barrier.sleepers.wake();
  }
  return end;
}

void arrive(Thread& thread, int offset, int rank, int expected_bytes) {
  Cluster& cluster = thread.cluster();
  if (expected_bytes != 0) check_bytes(thread, expected_bytes);
  Mbarrier& barrier = find_barrier(thread, thread.reach(rank, "an arrival from another block of its cluster"), offset);
  thread.warp->order.release(thread.lane, barrier.gate);
  signal(cluster.launch, thread.line(), barrier, 1, -expected_bytes);
  if (cluster.launch.options.completion == Completion::random && cluster.launch.random() % 4 == 0)
    cluster.yield(thread);
}

void expect_bytes(Thread& thread, int offset, int bytes) {
  check_bytes(thread, bytes);
  signal(thread.launch(), thread.line(), find_barrier(thread, *thread.block, offset), 0, -bytes);
}

void wait_barrier(Thread& thread, int offset, int parity) {
  if (parity != 0 && parity != 1) thread.report(fmt::format("a parity is 0 or 1, not {}", parity));
  Mbarrier& barrier = find_barrier(thread, *thread.block, offset);
  thread.waits_on = &barrier;
  while (static_cast<int>(barrier.phases.time % 2) == parity) thread.sleep(barrier.sleepers, "the mbarrier");
  thread.waits_on = nullptr;
  if (barrier.ended) thread.warp->order.acquire(thread.lane, barrier.ended);
}

}  // namespace kiln::runtime::emulator
