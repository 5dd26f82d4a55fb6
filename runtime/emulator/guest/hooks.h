// What an emulated kernel calls in the library. Both sides include this, so it needs no other header.
#pragma once

namespace kiln_guest {

/// Where a thread is. It lies on that thread's stack, and each statement of the kernel updates it.
struct Cursor {
  int line = 0;
  unsigned trips = 0;
};

/// A thread calls `Hooks::tick` once in so many loop trips.
constexpr unsigned trips_per_tick = 1024;

/// What an accumulator's registers hold while a wgmma owns them: a signalling NaN.
constexpr unsigned owned_register = 0x7fa5'c3d1;

/// The shared-space address of the first byte of dynamic shared memory.
constexpr unsigned shared_base = 1024;

enum class Query : unsigned char { thread, block, blocks, rank };

/// The instructions that take at most two integers.
enum class Simple : unsigned char {
  sync_warp,
  sync_block,
  sync_cluster,
  sync_threads,
  arrive_threads,
  grow_registers,
  shrink_registers,
  wait_for_earlier_grids,
  commit_copies,
  wait_copies,
  arrive_after_copies,
  init_barrier,
  fence_barrier_init,
  arrive,
  arrive_in_cluster,
  arrive_expecting,
  expect_bytes,
  may_stay_unwritten,
  wait_barrier,
  fence_async_shared,
  fence_async,
  commit_stores,
  wait_store_reads,
  wait_stores,
  wgmma_fence,
  wgmma_commit,
  wgmma_wait,
};

/// The types that conversion instructions know.
enum class Narrow : unsigned char { f16, bf16, e4m3, e5m2 };

/// One lane's operands of an mma or wgmma. Sizes are in bytes: for a wgmma, what is left of each fragment.
struct MatrixOperands {
  const char* spelling = nullptr;
  void* d = nullptr;
  const void *a = nullptr, *b = nullptr;  // null where there is a descriptor
  int d_bytes = 0, a_bytes = 0, b_bytes = 0;
  unsigned meta = 0;
  int selector = 0;
  unsigned long long a_descriptor = 0, b_descriptor = 0;
  bool a_mn_major = false, b_mn_major = false, accumulate = true;
};

struct Hooks {
  void (*enter)(Cursor* cursor);
  void (*tick)();
  int (*query)(Query what);
  void (*simple)(Simple instruction, int first, int second);
  unsigned long long (*shuffle)(unsigned long long value, int lane);
  bool (*any_thread)(int id, int threads, bool vote);
  void (*print)(const char* format, ...);
  void (*fail)(const char* text);
  void (*fail_range)(const char* text, long long value, long long low, long long high);
  void (*check_register)(const void* word, int index, int words);

  // `use` is the prelude's MemoryUse.
  char* (*shared_bytes)(int use, int offset, int high, int bits);
  const char* (*cluster_bytes)(int offset, int rank, int bits);
  char* (*global_bytes)(int use, const void* base, long long element, int element_bits, int count);
  void (*pointer_at)(const void* pointer);
  void (*move_matrices)(bool store, bool transposed, int count, int offset, void* words);
  void (*copy_async)(int bytes, int offset, const void* base, long long element, int element_bits, int valid_bytes);
  void (*send_to_rank)(int offset, int barrier, int rank, const char* data, int bytes);
  void (*prefetch_map)(const void* map);
  // `mask` is -1 without multicast.
  void (*tma_load)(int offset, const void* map, int barrier, int mask, const int* coordinates, int rank);
  void (*tma_prefetch)(const void* map, const int* coordinates, int rank);
  void (*tma_store)(int offset, const void* map, bool adds, const int* coordinates, int rank);
  void (*mma)(MatrixOperands* operands);
  void (*wgmma)(MatrixOperands* operands);

  unsigned (*encode)(Narrow type, double value);
  float (*decode)(Narrow type, unsigned bits);
};

}  // namespace kiln_guest
