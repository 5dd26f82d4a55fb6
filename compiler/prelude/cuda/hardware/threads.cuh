// Who a thread is, and how threads wait for each other.

// @provides thread_index
KILN_INLINE i32 thread_index() { return threadIdx.x; }

// @provides warp_index
// The shuffle tells the compiler that all lanes agree.
KILN_INLINE i32 warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// @provides block_index
KILN_INLINE i32 block_index() { return blockIdx.x; }

// @provides block_count
KILN_INLINE i32 block_count() { return gridDim.x; }

// @provides cluster_rank if from90
KILN_INLINE i32 cluster_rank() {
  i32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// @provides cluster_rank if before90
KILN_INLINE i32 cluster_rank() { return 0; }

// @provides sync_warp
KILN_INLINE void sync_warp() { __syncwarp(); }

// @provides sync_block
KILN_INLINE void sync_block() { __syncthreads(); }

// @provides sync_cluster
// Publishes only what `fence_barrier_init` has fenced.
KILN_INLINE void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// @provides sync_cluster_memory
KILN_INLINE void sync_cluster_memory() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// @provides sync_threads
KILN_INLINE void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

// @provides any_thread
// A barrier that tells whether any of its threads came with `vote`.
KILN_INLINE bool any_thread(int id, int threads, bool vote) {
  u32 any;
  asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; bar.red.or.pred p, %1, %2, p; selp.u32 %0, 1, 0, p;}"
               : "=r"(any) : "r"(id), "r"(threads), "r"(i32(vote)) : "memory");
  return any;
}

// @provides arrive_threads
KILN_INLINE void arrive_threads(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

// @provides elect_one if from90
KILN_INLINE bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// @provides elect_one if before90
KILN_INLINE bool elect_one() {
  __syncwarp();
  return threadIdx.x % 32 == 0;
}

// @provides grow_registers
template <int N> KILN_INLINE void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(N)); }

// @provides shrink_registers
template <int N> KILN_INLINE void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(N)); }

// @provides wait_for_earlier_grids if from90
KILN_INLINE void wait_for_earlier_grids() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// @provides wait_for_earlier_grids if before90
KILN_INLINE void wait_for_earlier_grids() {}

// @provides let_later_grids_start if from90
KILN_INLINE void let_later_grids_start() { asm volatile("griddepcontrol.launch_dependents;"); }

// @provides let_later_grids_start if before90
KILN_INLINE void let_later_grids_start() {}

// @provides hold_loads
// A load through `__restrict__` may be moved above any wait, but not above an exit. The clock is never negative.
KILN_INLINE void hold_loads() {
  if (clock64() >= 0) return;
  asm volatile("exit;");
  __builtin_unreachable();
}

// @provides fence_device
KILN_INLINE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// @provides add_and_acquire
// What others published before they changed the cell is visible afterwards. A fence would cost another trip to L2.
KILN_INLINE u64 add_and_acquire(u64* cell, u64 x) {
  asm volatile("atom.acquire.gpu.add.u64 %0, [%1], %0;" : "+l"(x) : "l"(cell) : "memory");
  return x;
}

// @provides swap_and_acquire
KILN_INLINE u64 swap_and_acquire(u64* cell, u64 expected, u64 x) {
  asm volatile("atom.acquire.gpu.cas.b64 %0, [%1], %2, %0;" : "+l"(x) : "l"(cell), "l"(expected) : "memory");
  return x;
}

// @provides publish
// Releases what the block has written. Which elements those are matters only to the emulator.
template <class T> KILN_INLINE void publish(const T*, i64, i32) { fence_device(); }

// @provides print
template <class... Values> KILN_INLINE void print(const char* format, Values... values) { printf(format, values...); }

// @provides fail
// Out of line, since a trap in a role takes away the registers that `grow_registers` gave it.
static __device__ __noinline__ void fail(const char* text) {
  printf("%s\n", text);
  __trap();
}

// @provides check_range
template <class T> KILN_INLINE void check_range(const char* text, T x, T low, T high) {
  if (x < low || x > high) fail(text);
}

// @provides fail_quietly
// Without printf, which would slow every wgmma. `last_words` is null, or 4,096 bytes of host memory for the text.
static __device__ __noinline__ void fail_quietly(const char* text, char* last_words) {
  static int speakers;
  while (atomicExch(&speakers, 1) != 0) continue;
  for (int i = 0; last_words != nullptr && text[i] != 0 && i < 4095; ++i) last_words[i] = text[i];
  __threadfence_system();
  __trap();
}

// @provides check_range_quietly
template <class T> KILN_INLINE void check_range_quietly(const char* text, T x, T low, T high, char* last_words) {
  if (x < low || x > high) fail_quietly(text, last_words);
}
