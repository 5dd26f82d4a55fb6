// The instructions, each as one thread executes it. They throw `Error` for what they find.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/emulator/machine.h"

namespace kiln::runtime::emulator {

// warps.cpp: instructions that whole warps execute.

void sync_warp(Thread& thread);
std::uint64_t shuffle(Thread& thread, std::uint64_t value, int lane);
void meet_at_barrier(Thread& thread, int id, int threads, bool wait);
bool any_thread(Thread& thread, int id, int threads, bool vote);
void sync_cluster(Thread& thread);
void set_registers(Thread& thread, int count, bool grow);
/// The warps of this thread's warpgroup. Reports `instruction` if the block has only a part of it.
std::span<Warp* const> warpgroup_of(const Thread& thread, std::string_view instruction);

// memory.cpp: checked accesses. `ticket` belongs to an asynchronous `use`. Sizes count nibbles.

/// An access within one cell of the shared memory of `block`, aligned to its size. Returns the address of its byte.
char* touch_shared(const Thread& thread, Block& block, Use use, std::int64_t nibble, int nibbles,
                   std::uint32_t ticket = 0);

/// A read of another block's shared memory, which must not exit before it knows of it.
void may_stay_unwritten(Thread& thread, int offset, int bytes);
const char* read_from_rank(Thread& thread, int offset, int rank, int nibbles);

struct GlobalAccess {
  Use use = Use::read;
  const void* base = nullptr;
  std::int64_t nibble = 0;  // from `base`
  int nibbles = 0;          // within one cell
  int alignment = 1;        // in nibbles
  std::uint32_t ticket = 0;
  const Region* region = nullptr;  // null to find it by `base`
};
/// Returns the address of its first byte.
char* touch_global(Thread& thread, const GlobalAccess& access);

void move_matrices(Thread& thread, bool store, bool transposed, int count, int offset, void* words);

/// Where TMA and wgmma put the byte at `offset`, under a swizzle `width` bytes wide.
constexpr std::int64_t swizzled(std::int64_t offset, int width) { return offset ^ ((offset >> 3) & (width - 16)); }

// mbarriers.cpp

void init_barrier(Thread& thread, int offset, int count);
void fence_barrier_init(Thread& thread);
/// The barrier at `offset` of `block`, once it is sure that its initialisation came before.
Mbarrier& find_barrier(const Thread& thread, Block& block, int offset, bool for_tma = false);
void arrive(Thread& thread, int offset, int rank, int expected_bytes);
void expect_bytes(Thread& thread, int offset, int bytes);
void wait_barrier(Thread& thread, int offset, int parity);
/// An asynchronous operation of that line gives `arrivals` and `bytes`. Returns the moment at which its phase ends.
Epoch signal(const Launch& launch, int line, Mbarrier& barrier, int arrivals, int bytes);

// copies.cpp: cp.async and TMA.

void copy_async(Thread& thread, int bytes, int offset, const void* base, std::int64_t nibble, int valid_bytes);
void commit(Batches& batches);
void wait_copies(Thread& thread, int groups_left);
void arrive_after_copies(Thread& thread, int offset);
void send_to_rank(Thread& thread, int offset, int barrier, int rank, std::string_view bytes);
const MapParameter& find_map(const Thread& thread, const void* address);
void tma_load(Thread& thread, int offset, const void* map, int barrier, int mask, std::span<const int> coordinates);
void tma_prefetch(const Thread& thread, const void* map, std::span<const int> coordinates);
void tma_store(Thread& thread, int offset, const void* map, bool adds, std::span<const int> coordinates);
void wait_stores(Thread& thread, int groups_left, bool only_reads);

// mma.cpp and wgmma.cpp: tensor cores.

/// What the warp has gathered for. Reports an instruction that the target lacks.
const MatrixInstruction& matrix_instruction(const Thread& thread, const char* spelling);
/// Fills the product's A from the lanes' registers.
void load_a_registers(const Warp& warp, const MatrixInstruction& instruction, Product& product);
/// Says which row of B each element of A meets: by the lanes' metadata, if the instruction is sparse.
void place_a(const Thread& thread, const MatrixInstruction& instruction, Product& product);
void mma(Thread& thread, kiln_guest::MatrixOperands& operands);

void wgmma(Thread& thread, kiln_guest::MatrixOperands& operands);
void wgmma_fence(Thread& thread);
void wgmma_commit(Thread& thread);
void wgmma_wait(Thread& thread, int groups_left);
/// Reports the use of `word` if a wgmma in flight owns it.
void check_not_held(const Thread& thread, const void* word);

// hooks.cpp

/// The table through which a kernel reaches all of these.
const kiln_guest::Hooks& hooks();

}  // namespace kiln::runtime::emulator
