#include "runtime/emulator/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ctime>
#include <utility>

namespace kiln::runtime::emulator {
namespace {

thread_local Thread* running_thread = nullptr;

constexpr char unwritten_byte = static_cast<char>(0xff);  // a NaN in most types
constexpr std::string_view kilns_fault = "Kiln places all barriers and waits, so please report this with the program";

double processor_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

void reset(SharedMemory& shared, int bytes) {
  const std::size_t cells = (bytes + Cell::bytes - 1) / Cell::bytes;
  shared.bytes.assign(cells * Cell::bytes, unwritten_byte);
  shared.cells.resize(cells);
  for (Cell& cell : shared.cells) {
    cell.written = cell.barriers = 0;
    cell.updated = false;
    cell.writes.clear();
    cell.others.clear();
  }
}

std::string describe_state(const Thread& thread) {
  if (thread.exited) return "exited";
  std::string text = fmt::format("at {}, waiting for {}", thread.launch().place(thread.line()), thread.waits_for);
  if (const Mbarrier* barrier = thread.waits_on) {
    text += fmt::format(" at offset {}, whose phase {} lacks {} of {} arrivals and {} bytes", barrier->offset,
                        barrier->phases.time, barrier->missing_arrivals, barrier->count, barrier->missing_bytes);
  }
  return text;
}

}  // namespace

void Sleepers::wake() {
  for (const Thread* thread : threads_) thread->warp->runnable |= 1U << thread->lane;
  threads_.clear();
}

std::string Thread::name() const { return fmt::format("thread {} of block {}", index, block->index); }

void Thread::report(const std::string& message, std::vector<std::string> notes, const std::string& help) const {
  notes.insert(notes.begin(), "in " + name());
  launch().report(line(), message, std::move(notes), help);
}

void Thread::require(bool available, std::string_view instruction) const {
  if (!available) report(fmt::format("{} has no {}", launch().program.arch, instruction));
}

Block& Thread::reach(int rank, const char* what) const {
  if (rank < 0 || rank >= std::ssize(cluster().blocks)) report(fmt::format("the cluster has no rank {}", rank));
  if (rank != block->rank) {
    const std::uint32_t ticket = cluster().add_ticket(*this, what, rank);
    cluster().tickets[ticket].waited = now();
  }
  return cluster().blocks[rank];
}

bool Thread::gather(const char* instruction, void* operands) {
  if (warp->gathered == 0) {
    warp->instruction = instruction;
    warp->line = line();
  } else if (warp->instruction != instruction ||
             (warp->line != line() && instruction != std::string_view("sync_warp"))) {
    report(fmt::format("{} needs the whole warp, but its lanes have parted", instruction),
           {fmt::format("other lanes are in {} at {}", warp->instruction, launch().place(warp->line))});
  }
  warp->operands[lane] = operands;
  if (++warp->gathered < warp_size) {
    waits_for = "the rest of the warp";
    cluster().suspend(*this);
    return false;
  }
  warp->gathered = 0;
  return true;
}

bool Thread::converge(const char* instruction, void* operands) {
  if (!gather(instruction, operands)) return false;
  warp->order.converge();
  return true;
}

void Thread::sleep(Sleepers& sleepers, const char* what) {
  waits_for = what;
  if (warp->gathered == 0 && waits_on == nullptr) {
    for (Thread& other : warp->lanes) other.waits_for = what;  // this lane waits on behalf of its warp
  }
  sleepers.add(*this);
  cluster().suspend(*this);
}

Cluster::Cluster(Launch& of, int first_block, std::span<SharedMemory> shared, const Stacks& stacks) : launch(of) {
  const SharedClock start = std::make_shared<const Clock>();
  const int threads = launch.program.threads;
  for (SharedMemory& memory : shared) {
    reset(memory, launch.program.shared_bytes);
    const int rank = static_cast<int>(blocks.size());
    Block& block =
        blocks.emplace_back(Block{.cluster = this, .index = first_block + rank, .rank = rank, .shared = &memory});
    block.warpgroups.resize(threads / (4 * warp_size));
    for (int index = 0; index < threads; ++index) {
      if (index % warp_size == 0) {
        block.warps.push_back(&warps.emplace_back(static_cast<int>(warps.size()), start));
        warps.back().registers = launch.entry_registers;
      }
      Thread& thread = warps.back().lanes[index % warp_size];
      thread.warp = &warps.back();
      thread.block = &block;
      thread.index = index;
      thread.lane = index % warp_size;
      thread.fiber.start(stacks.stack(add_agent()), thread_main);
    }
  }
  running_ = agents_;
  last_warp_ = launch.options.completion == Completion::late ? 0 : warps.size() - 1;
}

Thread& Cluster::current() { return *running_thread; }

void Cluster::thread_main() {
  Thread& thread = current();
  Cluster& cluster = thread.cluster();
  thread.fiber.entered();
  try {
    cluster.launch.start(cluster.launch.parameters.data());
  } catch (...) {
    cluster.finding_ = std::current_exception();
  }
  thread.cursor = nullptr;
  thread.exited = true;
  thread.warp->runnable &= ~(1U << thread.lane);
  --cluster.running_;
  thread.fiber.leave_for(cluster.finding_ ? cluster.scheduler_ : cluster.next_after(thread));
}

// A warp runs for as long as any of its lanes can.
Fiber& Cluster::next_after(const Thread& thread) {
  Warp& warp = *thread.warp;
  if (warp.runnable == 0) return scheduler_;
  const int skipped = std::countr_zero(std::rotr(warp.runnable, thread.lane));
  running_thread = &warp.lanes[(thread.lane + skipped) % warp_size];
  return running_thread->fiber;
}

void Cluster::suspend(Thread& thread) {
  thread.warp->runnable &= ~(1U << thread.lane);
  thread.fiber.switch_to(next_after(thread));
}

void Cluster::yield(Thread& thread) { thread.fiber.switch_to(scheduler_); }

void Cluster::tick(Thread& thread) {
  const double now = processor_seconds();
  if (std::exchange(progressed_, false)) progress_time_ = now;
  if (now - progress_time_ > launch.options.stall_seconds) {
    thread.report("this loop does not seem to end",
                  {fmt::format("the block has run for {} s without writing to a new place in global memory",
                               launch.options.stall_seconds)},
                  "check the loop's condition; a block must not wait for another block");
  }
  yield(thread);
}

Warp* Cluster::pick_warp() {
  const Completion completion = launch.options.completion;
  const std::size_t count = warps.size(), step = completion == Completion::late ? count - 1 : 1;
  if (completion == Completion::random) last_warp_ = launch.random() % count;
  for (std::size_t tried = 0; tried < count; ++tried) {
    last_warp_ = (last_warp_ + step) % count;
    if (warps[last_warp_].runnable != 0) return &warps[last_warp_];
  }
  return nullptr;
}

void Cluster::start_async(const Mbarrier& signalled, std::function<void()> finish) {
  if (launch.ends_at_once()) {
    finish();
  } else {
    pending_.push_back({&signalled, std::move(finish)});
  }
}

void Cluster::finish_pending(std::size_t index) {
  const std::function<void()> finish = std::move(pending_[index].finish);
  pending_.erase(pending_.begin() + static_cast<std::ptrdiff_t>(index));
  finish();
}

std::uint32_t Cluster::add_ticket(const Thread& thread, const char* what, int rank) {
  tickets.push_back({.what = what, .line = thread.line(), .rank = rank});
  return static_cast<std::uint32_t>(tickets.size() - 1);
}

void Cluster::run() {
  const bool at_random = launch.options.completion == Completion::random;
  while (running_ > 0) {
    if (at_random && !pending_.empty() && launch.random() % 2 == 0) finish_pending(launch.random() % pending_.size());
    if (Warp* warp = pick_warp()) {
      // Lanes take turns too, in case one spins while it waits for another.
      warp->last_lane =
          (warp->last_lane + 1 + std::countr_zero(std::rotr(warp->runnable, warp->last_lane + 1))) % warp_size;
      running_thread = &warp->lanes[warp->last_lane];
      scheduler_.switch_to(running_thread->fiber);
      if (finding_) std::rethrow_exception(finding_);
    } else if (pending_.empty()) {
      report_deadlock();
    } else {
      const auto awaited =
          std::ranges::find_if(pending_, [](const Pending& p) { return !p.barrier->sleepers.empty(); });
      finish_pending(awaited == pending_.end() ? 0 : awaited - pending_.begin());
    }
  }
  check_exits();
}

void Cluster::report_deadlock() const {
  std::vector<std::string> notes;
  const Thread* blamed = nullptr;
  for (const Block& block : blocks) {
    std::string state;
    int first = 0;
    for (int index = 0; index <= launch.program.threads; ++index) {
      const Thread* thread =
          index < launch.program.threads ? &block.warps[index / warp_size]->lanes[index % warp_size] : nullptr;
      std::string next = thread != nullptr ? describe_state(*thread) : "";
      if (thread != nullptr && !thread->exited &&
          (blamed == nullptr || (blamed->waits_on == nullptr && thread->waits_on != nullptr))) {
        blamed = thread;
      }
      if (next == state) continue;
      if (index > 0 && notes.size() < 24) {
        const std::string who =
            first + 1 == index ? fmt::format("thread {}", first) : fmt::format("threads {} to {}", first, index - 1);
        notes.push_back(fmt::format("{} of block {}: {}", who, block.index, state));
      }
      state = std::move(next);
      first = index;
    }
  }
  launch.report(blamed != nullptr ? blamed->line() : 0, "deadlock: no thread can go on", notes,
                std::string(kilns_fault));
}

// A block's shared memory goes when its last thread does, so one of them must know that nothing still uses it.
void Cluster::check_exits() const {
  for (const Ticket& ticket : tickets) {
    if (ticket.rank < 0) continue;
    const Block& block = blocks[ticket.rank];
    const auto knows_its_end = [&](const Warp* warp) {
      return std::ranges::any_of(warp->lanes, [&](const Thread& t) { return ticket.known_to(warp->order, t.lane); });
    };
    if (std::ranges::none_of(block.warps, knows_its_end)) {
      launch.report(ticket.line, fmt::format("block {} exits without waiting for {}", block.index, ticket.what), {},
                    std::string(kilns_fault));
    }
  }
}

}  // namespace kiln::runtime::emulator
