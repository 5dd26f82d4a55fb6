// Shuffles, the barriers that count warps, and setmaxnreg.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

// `thread` acts for its whole warp, which has gathered.
void meet(Thread& thread, WarpBarrier& barrier, int threads, bool wait, const char* what) {
  Warp& warp = *thread.warp;
  if (!barrier.arrived.empty() && barrier.expected != threads) {
    thread.report(
        fmt::format("this barrier is given {} threads here, but {} by another warp", threads, barrier.expected));
  }
  if (std::ranges::count(barrier.arrived, &warp) != 0) {
    thread.report("a warp arrives twice at a barrier before the others have come");
  }
  barrier.expected = threads;
  barrier.arrived.push_back(&warp);
  if (wait) barrier.waiting.push_back(&warp);
  warp.order.release(thread.lane, barrier.gate);

  const std::uint32_t generation = barrier.generation;
  if (std::ssize(barrier.arrived) * warp_size == threads) {
    const SharedClock clock = barrier.gate.snapshot();
    for (Warp* waiter : barrier.waiting) {
      waiter->any_vote = barrier.any_vote;
      for (int lane = 0; lane < warp_size; ++lane) waiter->order.acquire(lane, clock);
    }
    barrier.sleepers.wake();
    barrier = {.generation = generation + 1};
  }
  while (wait && barrier.generation == generation) thread.sleep(barrier.sleepers, what);
  warp.resume();
}

}  // namespace

void sync_warp(Thread& thread) {
  if (thread.converge("sync_warp")) thread.warp->resume();
}

std::uint64_t shuffle(Thread& thread, std::uint64_t value, int lane) {
  struct Operands {
    std::uint64_t value = 0, result = 0;
    int source = 0;
  } own{value, 0, lane & (warp_size - 1)};
  if (thread.gather("a shuffle", &own)) {
    Warp& warp = *thread.warp;
    for (int to = 0; to < warp_size; ++to) {
      auto& operands = warp.operand<Operands>(to);
      operands.result = warp.operand<Operands>(operands.source).value;
    }
    warp.resume();
  }
  return own.result;
}

void meet_at_barrier(Thread& thread, int id, int threads, bool wait) {
  std::array<int, 2> own = {id, threads};
  if (!thread.converge("a barrier", &own)) return;
  for (int lane = 0; lane < warp_size; ++lane) {
    if (thread.warp->operand<std::array<int, 2>>(lane) != own)
      thread.report("the lanes of a warp name different barriers");
  }
  if (id < 0 || id >= std::ssize(thread.block->barriers)) thread.report(fmt::format("there is no barrier {}", id));
  if (threads <= 0 || threads % warp_size != 0 || threads > thread.launch().program.threads) {
    thread.report(fmt::format("a barrier counts whole warps of its block, not {} threads", threads));
  }
  meet(thread, thread.block->barriers[id], threads, wait, "other warps at a barrier");
}

bool any_thread(Thread& thread, int id, int threads, bool vote) {
  if (vote && id >= 0 && id < std::ssize(thread.block->barriers)) thread.block->barriers[id].any_vote = true;
  meet_at_barrier(thread, id, threads, /*wait=*/true);
  return thread.warp->any_vote;
}

void sync_cluster(Thread& thread) {
  if (!thread.converge("sync_cluster")) return;
  thread.require(thread.launch().version >= 90, "clusters");
  Cluster& cluster = thread.cluster();
  meet(thread, cluster.barrier, static_cast<int>(cluster.warps.size()) * warp_size, true, "the rest of the cluster");
}

std::span<Warp* const> warpgroup_of(const Thread& thread, std::string_view instruction) {
  thread.require(thread.launch().has_warpgroups, instruction);
  const std::size_t group = thread.index / (4 * warp_size);
  if (group >= thread.block->warpgroups.size()) {
    thread.report(fmt::format("{} needs a whole warpgroup of 128 threads", instruction));
  }
  return std::span(thread.block->warps).subspan(4 * group, 4);
}

void set_registers(Thread& thread, int count, bool grow) {
  if (!thread.gather("setmaxnreg")) return;
  const std::span<Warp* const> group = warpgroup_of(thread, "setmaxnreg");
  Warp& warp = *thread.warp;
  Block& block = *thread.block;
  if (count < 24 || count > 256 || count % 8 != 0) {
    thread.report(fmt::format("setmaxnreg takes a multiple of 8 from 24 to 256, not {}", count));
  }
  if (thread.launch().entry_registers == 0) thread.report("setmaxnreg needs both numbers of __launch_bounds__");
  if (grow ? count < warp.registers : count > warp.registers) {
    thread.report(fmt::format("{} registers cannot {} to {}", warp.registers, grow ? "grow" : "shrink", count));
  }
  ++warp.register_changes;
  block.register_sleepers.wake();
  while (std::ranges::any_of(group, [&](const Warp* w) { return w->register_changes < warp.register_changes; })) {
    thread.sleep(block.register_sleepers, "the rest of the warpgroup at setmaxnreg");
  }
  while (count - warp.registers > block.spare_registers) {
    thread.sleep(block.register_sleepers, "registers that no other warp gives up");
  }
  block.spare_registers -= count - warp.registers;
  warp.registers = count;
  block.register_sleepers.wake();
  warp.resume();
}

}  // namespace kiln::runtime::emulator
