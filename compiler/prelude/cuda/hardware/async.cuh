// Asynchronous copies and products, and the barriers in shared memory that track them.

// @provides copy_async
// Copies the first `valid_bytes` and fills the rest with zeros.
template <int bytes, class T> KILN_INLINE void copy_async(i32 offset, const T* base, i64 element, int valid_bytes) {
  const u32 to = shared_address(offset);
  const char* from = global_bytes<MemoryUse::read, 1>(base, element);
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :: "r"(to), "l"(from), "r"(valid_bytes) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(to), "l"(from), "n"(bytes), "r"(valid_bytes) : "memory");
}

// @provides commit_copies
KILN_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// @provides wait_copies
template <int N> KILN_INLINE void wait_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory"); }

// @provides arrive_after_copies
KILN_INLINE void arrive_after_copies(i32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(shared_address(barrier)) : "memory");
}

// @provides init_barrier
KILN_INLINE void init_barrier(i32 barrier, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(count) : "memory");
}

// @provides fence_barrier_init if from90
KILN_INLINE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// @provides fence_barrier_init if before90
KILN_INLINE void fence_barrier_init() {}

// @provides arrive if from90
KILN_INLINE void arrive(i32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}

// @provides arrive if before90
KILN_INLINE void arrive(i32 barrier) {
  asm volatile("{.reg .b64 state; mbarrier.arrive.shared::cta.b64 state, [%0];}"
               :: "r"(shared_address(barrier)) : "memory");
}

// @provides arrive_in_cluster
KILN_INLINE void arrive_in_cluster(i32 barrier, int rank) {
  asm volatile("{.reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [at];}"
               :: "r"(shared_address(barrier)), "r"(rank) : "memory");
}

// @provides send_to_rank
// Stores 4, 8 or 16 bytes in another block of the cluster, where they count towards a barrier.
template <class Values> KILN_INLINE void send_to_rank(i32 offset, Values x, i32 barrier, int rank) {
  u32 w[4] = {};
  memcpy(w, &x, sizeof x);
#define KILN_SEND(form, words) \
  asm volatile("{.reg .b32 at, bar; mapa.shared::cluster.u32 at, %4, %6; mapa.shared::cluster.u32 bar, %5, %6;" \
               "st.async.shared::cluster.mbarrier::complete_tx::bytes" form " [at], " words ", [bar];}" \
               :: "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(shared_address(offset)), \
                  "r"(shared_address(barrier)), "r"(rank) : "memory")
  if constexpr (sizeof x == 16) KILN_SEND(".v4.b32", "{%0, %1, %2, %3}");
  else if constexpr (sizeof x == 8) KILN_SEND(".v2.b32", "{%0, %1}");
  else KILN_SEND(".b32", "%0");
#undef KILN_SEND
}

// @provides arrive_expecting
KILN_INLINE void arrive_expecting(i32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

// @provides expect_bytes
KILN_INLINE void expect_bytes(i32 barrier, int bytes) {
  asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

// @provides wait_barrier if from90
KILN_INLINE void wait_barrier(i32 barrier, int parity) {
  asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}"
               :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

// @provides wait_barrier if before90
KILN_INLINE void wait_barrier(i32 barrier, int parity) {
  asm volatile("{.reg .pred p; again: mbarrier.test_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}"
               :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

// @provides fence_async_shared
KILN_INLINE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// @provides fence_async
KILN_INLINE void fence_async() { asm volatile("fence.proxy.async;" ::: "memory"); }

// @provides prefetch_map
KILN_INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map)); }

// @provides KILN_BY_RANK
// Gives `form` an instruction's suffix for a tensor map of that rank, and the operands that hold its coordinates.
#define KILN_BY_RANK(rank, form) \
  if constexpr (rank == 1) form("1d", "{%0}"); \
  if constexpr (rank == 2) form("2d", "{%0, %1}"); \
  if constexpr (rank == 3) form("3d", "{%0, %1, %2}"); \
  if constexpr (rank == 4) form("4d", "{%0, %1, %2, %3}"); \
  if constexpr (rank == 5) form("5d", "{%0, %1, %2, %3, %4}")

// @provides Source
// A map, and how long L2 should keep what is loaded through it. The usual policy stands for none, and no `createpolicy`
// gives it: with evict_normal, products whose blocks load the same tiles take up to a third longer on an H100.
struct Source {
  const TensorMap& map;
  u64 policy = 1ULL << 60;
  KILN_INLINE Source(const TensorMap& from) : map(from) {}
};

// @provides streamed
KILN_INLINE Source streamed(Source from, bool once) {
  u64 brief;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(brief));
  if (once) from.policy = brief;
  return from;
}

// @provides tma_load
template <class... Index>
KILN_INLINE void tma_load(i32 offset, Source from, i32 barrier, Index... index) {
  const i32 c[5] = {i32(index)...};
#define KILN_COPY(d, at) \
  asm volatile("cp.async.bulk.tensor." d ".shared::cluster.global.mbarrier::complete_tx::bytes" \
               ".L2::cache_hint [%6], [%5, " at "], [%7], %8;" \
               :: "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(&from.map), \
                  "r"(shared_address(offset)), "r"(shared_address(barrier)), "l"(from.policy) : "memory")
  KILN_BY_RANK(sizeof...(index), KILN_COPY);
#undef KILN_COPY
}

// @provides tma_multicast
template <class... Index>
KILN_INLINE void tma_multicast(i32 offset, Source from, i32 barrier, u16 mask, Index... index) {
  const i32 c[5] = {i32(index)...};
#define KILN_COPY(d, at) \
  asm volatile("cp.async.bulk.tensor." d ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster" \
               ".L2::cache_hint [%6], [%5, " at "], [%7], %8, %9;" \
               :: "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(&from.map), \
                  "r"(shared_address(offset)), "r"(shared_address(barrier)), "h"(mask), "l"(from.policy) : "memory")
  KILN_BY_RANK(sizeof...(index), KILN_COPY);
#undef KILN_COPY
}

// @provides tma_prefetch
template <class... Index> KILN_INLINE void tma_prefetch(const TensorMap& map, Index... index) {
  const i32 c[5] = {i32(index)...};
#define KILN_COPY(d, at) \
  asm volatile("cp.async.bulk.prefetch.tensor." d ".L2.global [%5, " at "];" \
               :: "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(&map))
  KILN_BY_RANK(sizeof...(index), KILN_COPY);
#undef KILN_COPY
}

// @provides tma_store
template <bool adds = false, class... Index>
KILN_INLINE void tma_store(i32 offset, const TensorMap& map, Index... index) {
  const i32 c[5] = {i32(index)...};
#define KILN_WRITE(form, at) \
  asm volatile(form ".bulk_group [%5, " at "], [%6];" \
               :: "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(&map), \
                  "r"(shared_address(offset)) : "memory")
#define KILN_COPY(d, at) KILN_WRITE("cp.async.bulk.tensor." d ".global.shared::cta", at)
#define KILN_ADD(d, at) KILN_WRITE("cp.reduce.async.bulk.tensor." d ".global.shared::cta.add", at)
  if constexpr (adds) {
    KILN_BY_RANK(sizeof...(index), KILN_ADD);
  } else {
    KILN_BY_RANK(sizeof...(index), KILN_COPY);
  }
#undef KILN_WRITE
#undef KILN_COPY
#undef KILN_ADD
}

// @provides commit_stores
KILN_INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// @provides wait_store_reads
template <int N> KILN_INLINE void wait_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(N) : "memory");
}

// @provides wait_stores
template <int N> KILN_INLINE void wait_stores() { asm volatile("cp.async.bulk.wait_group %0;" :: "n"(N) : "memory"); }

// @provides wgmma_fence
KILN_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// @provides wgmma_commit
KILN_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// @provides wgmma_wait
template <int N> KILN_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(N) : "memory");
}

// @provides pin
// Keeps the compiler from moving a use of these registers across a fence or a wait.
template <class T, int N> KILN_INLINE void pin(Vec<T, N>& x) {
#pragma unroll
  for (int i = 0; i < x.size; ++i) {
    if constexpr (is_same<T, f32>) asm volatile("" : "+f"(x.words[i]) :: "memory");
    else if constexpr (is_same<T, f64>) asm volatile("" : "+d"(x.words[i]) :: "memory");
    else if constexpr (bits_of<T> == 64) asm volatile("" : "+l"(x.words[i]) :: "memory");
    else asm volatile("" : "+r"(x.words[i]) :: "memory");
  }
}
