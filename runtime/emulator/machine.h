// The state of one running cluster: its blocks, warps and threads, and the scheduler that gives them turns.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/emulator/fiber.h"
#include "runtime/emulator/guest/hooks.h"
#include "runtime/emulator/launch.h"
#include "runtime/emulator/shadow.h"

namespace kiln::runtime::emulator {

struct Thread;
struct Warp;
struct Block;
class Cluster;

/// Threads that sleep until something changes, and then look again.
class Sleepers {
 public:
  void add(Thread& thread) { threads_.push_back(&thread); }
  bool empty() const { return threads_.empty(); }
  void wake();

 private:
  std::vector<Thread*> threads_;
};

/// A barrier in shared memory.
struct Mbarrier {
  int offset = 0, count = 0;
  int missing_arrivals = 0, missing_bytes = 0;
  Epoch phases;  // its agent, and how many have ended
  Gate gate;
  SharedClock ended;  // at the end of the last phase
  Sleepers sleepers;
  Epoch initialised;
  int line = 0;               // of its initialisation
  std::vector<Epoch> fences;  // each `fence_barrier_init` that followed it
};

/// A barrier of `bar.sync`, or the cluster's.
struct WarpBarrier {
  int expected = 0;  // threads
  std::vector<Warp*> arrived, waiting;
  std::uint32_t generation = 0;
  bool any_vote = false;
  Gate gate;
  Sleepers sleepers;
};

/// Up to 16 bytes of an asynchronous copy. Those past `valid` become zeros.
struct Transfer {
  char* to = nullptr;
  const char* from = nullptr;
  int bytes = 0, valid = 0;
  std::optional<DType> added;  // it adds such floats
};

/// A thread's cp.async copies, or its TMA stores, that have not all been waited for.
struct Batch {
  std::vector<Transfer> transfers;  // those yet to be made
  std::uint32_t shared_ticket = 0, global_ticket = 0;
  std::uint32_t group = 0;  // how many commits came before it
  bool arrived = false;     // whether an `arrive_after_copies` has ended it
};

struct Batches {
  std::vector<Batch> list;  // oldest first
  std::uint32_t commits = 0;
  int agent = 0;      // for `arrive_after_copies`; 0 until the first
  bool open = false;  // whether the last may still grow
};

/// Registers that a wgmma has used: the same run of a fragment in each lane.
struct HeldRegisters {
  std::array<std::uint32_t*, warp_size> lanes = {};
  int words = 0;
  bool accumulator = false, in_flight = false;
  std::uint32_t group = 0;  // of the last wgmma to use them
  int line = 0;             // likewise
  /// By lane. In flight, their true values; otherwise what they held at the last fence.
  std::vector<std::uint32_t> values;
};

/// One warp's share of its warpgroup's wgmmas.
struct WgmmaState {
  struct Group {
    std::uint32_t number = 0, ticket = 0;
    std::size_t issued = 0;  // wgmmas up to its end
  };

  std::vector<HeldRegisters> held;
  std::deque<Group> groups;  // those in flight that are not empty
  std::uint32_t commits = 0;
  std::size_t issued = 0;
  bool fenced = false;  // since the last wait
};

struct Warpgroup {
  struct Issue {
    int line = 0;
    std::uint64_t a = 0, b = 0;
    bool accumulate = false;

    bool operator==(const Issue&) const = default;
  };

  std::vector<Issue> issues;  // as the first warp to reach each gave it
  Sleepers sleepers;
};

struct Thread {
  int line() const { return cursor != nullptr ? cursor->line : 0; }
  Cluster& cluster() const;
  Launch& launch() const;
  /// Such as "thread 5 of block 2".
  std::string name() const;
  Epoch now() const;
  bool knows(Epoch epoch, Path path = Path::any) const;

  /// Throws the `Error` for a finding at this thread's line.
  [[noreturn]] void report(const std::string& message, std::vector<std::string> notes = {},
                           const std::string& help = {}) const;
  /// Reports `instruction` unless it is `available` on the target.
  void require(bool available, std::string_view instruction) const;

  /// The block of that rank, which must not exit until it knows that this thread has done `what` there.
  Block& reach(int rank, const char* what) const;

  /// Joins an instruction of the whole warp, with these operands. Only the last lane to come gets true; it finds
  /// everyone's operands in `warp->operands`, does the work and calls `warp->resume()`, which lets the others return.
  bool gather(const char* instruction, void* operands = nullptr);
  /// The same for an instruction that also orders the lanes' accesses to memory.
  bool converge(const char* instruction, void* operands = nullptr);
  /// Sleeps until woken. `what` completes "waits for" in the report of a deadlock.
  void sleep(Sleepers& sleepers, const char* what);

  Fiber fiber;
  Warp* warp = nullptr;
  Block* block = nullptr;
  int index = 0, lane = 0;
  kiln_guest::Cursor* cursor = nullptr;  // null unless it is in the kernel
  bool exited = false;
  const char* waits_for = nullptr;
  const Mbarrier* waits_on = nullptr;
  Epoch waited_for_grids;
  Batches copies, stores;
};

struct Warp {
  Warp(int number_in_cluster, const SharedClock& start)
      : number(number_in_cluster), order(number_in_cluster * warp_size, start) {}

  void resume() { runnable = ~0U; }
  template <class T>
  T& operand(int lane) const {
    return *static_cast<T*>(operands[lane]);
  }

  int number;
  WarpOrder order;
  std::array<Thread, warp_size> lanes;
  std::uint32_t runnable = ~0U;
  int last_lane = warp_size - 1;  // that the scheduler started

  // The instruction that lanes are gathering for.
  int gathered = 0, line = 0;
  const char* instruction = nullptr;
  std::array<void*, warp_size> operands = {};

  bool any_vote = false;  // at the last barrier that it waited at
  int registers = 0, register_changes = 0;
  WgmmaState wgmma;
};

/// A block's shared memory and its history. They are large, so one cluster hands them on to the next.
struct SharedMemory {
  std::vector<char> bytes;
  std::vector<Cell> cells;
};

struct Block {
  static constexpr int page_cells = 16;

  Cluster* cluster = nullptr;
  int index = 0, rank = 0;
  std::vector<Warp*> warps;
  SharedMemory* shared = nullptr;
  std::unordered_map<std::uintptr_t, std::array<Cell, page_cells>> global_pages;
  std::map<int, Mbarrier> mbarriers;
  std::array<WarpBarrier, 16> barriers;
  std::vector<Warpgroup> warpgroups;
  int spare_registers = 0;  // in units of one for each lane of a warp
  Sleepers register_sleepers;
};

class Cluster {
 public:
  /// `shared` has one entry for each block.
  Cluster(Launch& of, int first_block, std::span<SharedMemory> shared, const Stacks& stacks);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() = default;

  /// Runs all threads to their end. Throws the first finding.
  void run();

  /// The thread that is running on this thread of the host.
  static Thread& current();

  /// Takes `thread` off the runnable lanes of its warp, and runs others until something puts it back.
  void suspend(Thread& thread);
  /// Gives other threads a turn.
  void yield(Thread& thread);
  /// Yields, unless the cluster has gone so long without progress that `thread` is reported as looping for ever.
  void tick(Thread& thread);
  void note_progress() { progressed_ = true; }

  /// Runs `finish`, which signals `barrier`, now or later as the options say.
  void start_async(const Mbarrier& barrier, std::function<void()> finish);
  std::uint32_t add_ticket(const Thread& thread, const char* what, int rank);
  int add_agent() { return agents_++; }

  Launch& launch;
  std::deque<Block> blocks;
  std::deque<Warp> warps;
  WarpBarrier barrier;
  std::vector<Ticket> tickets;

 private:
  struct Pending {
    const Mbarrier* barrier = nullptr;
    std::function<void()> finish;
  };

  static void thread_main();
  Fiber& next_after(const Thread& thread);
  Warp* pick_warp();
  void finish_pending(std::size_t index);
  [[noreturn]] void report_deadlock() const;
  void check_exits() const;

  Fiber scheduler_;
  std::deque<Pending> pending_;
  std::exception_ptr finding_;
  std::size_t last_warp_ = 0;
  int agents_ = 0, running_ = 0;
  bool progressed_ = true;
  double progress_time_ = 0;
};

inline Cluster& Thread::cluster() const { return *block->cluster; }
inline Launch& Thread::launch() const { return block->cluster->launch; }
inline Epoch Thread::now() const { return warp->order.now(lane); }
inline bool Thread::knows(Epoch epoch, Path path) const { return warp->order.knows(lane, epoch, path); }

}  // namespace kiln::runtime::emulator
