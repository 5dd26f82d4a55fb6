// Atomic updates of global and shared memory. All are relaxed, and give the old value.

// @provides AtomicBits
template <class T>
using AtomicBits = typename Choose<sizeof(T) == 2, u16, typename Choose<sizeof(T) == 4, u32, u64>::type>::type;

// @provides fetch_swap
template <class T> KILN_INLINE T fetch_swap(T* cell, T expected, T desired) {
  typedef AtomicBits<T> Bits;
  return bitcast<T>(atomicCAS((Bits*)cell, bitcast<Bits>(expected), bitcast<Bits>(desired)));
}

// @provides fetch_update
// For an update that has no instruction.
template <class T, class Update> KILN_INLINE T fetch_update(T* cell, Update update) {
  typedef AtomicBits<T> Bits;
  for (Bits seen = *(volatile Bits*)cell;;) {
    const Bits expected = seen;
    seen = atomicCAS((Bits*)cell, expected, bitcast<Bits>(T(update(bitcast<T>(expected)))));
    if (seen == expected) return bitcast<T>(seen);
  }
}

// @provides hides_subnormals
// The instructions that add to an f32 flush subnormal numbers. That cannot show beside a term this large.
KILN_INLINE bool hides_subnormals(f32 x) { return fabsf(x) >= 0x1p-100f; }
template <int N> KILN_INLINE bool hides_subnormals(const Vec<f32, N>& x) {
  f32 least = fabsf(x[0]);
#pragma unroll
  for (int i = 1; i < N; ++i) least = fminf(least, fabsf(x[i]));
  return hides_subnormals(least);
}

// @provides fetch_add if f32
KILN_INLINE f32 fetch_add(f32* cell, f32 x) {
  if (hides_subnormals(x)) return atomicAdd(cell, x);
  if (x == 0) return fetch_swap(cell, -0.0f, x);
  return fetch_update(cell, [x](f32 old) { return old + x; });
}

// @provides fetch_add
template <class T> KILN_INLINE T fetch_add(T* cell, T x) {
  if constexpr (sizeof(T) == 2) return fetch_update(cell, [x](T old) { return old + x; });
  else if constexpr (is_same<T, i64>) return atomicAdd((u64*)cell, u64(x));
  else return atomicAdd(cell, x);
}

// @provides fetch_max
template <class T> KILN_INLINE T fetch_max(T* cell, T x) {
  if constexpr (sizeof(T) == 2 || is_float<T>) return fetch_update(cell, [x](T old) { return maximum(old, x); });
  else return atomicMax(cell, x);
}

// @provides fetch_min
template <class T> KILN_INLINE T fetch_min(T* cell, T x) {
  if constexpr (sizeof(T) == 2 || is_float<T>) return fetch_update(cell, [x](T old) { return minimum(old, x); });
  else return atomicMin(cell, x);
}

// @provides atomic_add
template <class T> KILN_INLINE T atomic_add(T* base, i64 offset, T x) {
  return fetch_add((T*)global_bytes<MemoryUse::update, 1>(base, offset), x);
}
template <class T> KILN_INLINE T atomic_add(i32 offset, T x) {
  return fetch_add((T*)shared_bytes<MemoryUse::update, bits_of<T>>(offset), x);
}

// @provides atomic_max
template <class T> KILN_INLINE T atomic_max(T* base, i64 offset, T x) {
  return fetch_max((T*)global_bytes<MemoryUse::update, 1>(base, offset), x);
}
template <class T> KILN_INLINE T atomic_max(i32 offset, T x) {
  return fetch_max((T*)shared_bytes<MemoryUse::update, bits_of<T>>(offset), x);
}

// @provides atomic_min
template <class T> KILN_INLINE T atomic_min(T* base, i64 offset, T x) {
  return fetch_min((T*)global_bytes<MemoryUse::update, 1>(base, offset), x);
}
template <class T> KILN_INLINE T atomic_min(i32 offset, T x) {
  return fetch_min((T*)shared_bytes<MemoryUse::update, bits_of<T>>(offset), x);
}

// @provides atomic_cas
template <class T> KILN_INLINE T atomic_cas(T* base, i64 offset, T expected, T desired) {
  return fetch_swap((T*)global_bytes<MemoryUse::update, 1>(base, offset), expected, desired);
}
template <class T> KILN_INLINE T atomic_cas(i32 offset, T expected, T desired) {
  return fetch_swap((T*)shared_bytes<MemoryUse::update, bits_of<T>>(offset), expected, desired);
}

// @provides add_vector
// Halves the vector until an instruction fits.
template <class T, int N> KILN_INLINE void add_vector(T* cells, const Vec<T, N>& x) {
  if constexpr (N == 1) {
    fetch_add(cells, x[0]);
  } else {
    add_vector(cells, x.template part<N / 2>(0));
    add_vector(cells + N / 2, x.template part<N / 2>(N / 2));
  }
}

// @provides add_global
template <class T, int N> KILN_INLINE void add_global(T* base, i64 offset, const Vec<T, N>& x) {
  T* const cells = (T*)global_bytes<MemoryUse::update, N>(base, offset);
  if constexpr (is_same<T, f32>) {
    if (__builtin_expect(hides_subnormals(x), 1)) return add_vector(cells, x);
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      f32 term = x[0];
#pragma unroll
      for (int j = 1; j < N; ++j) term = i == j ? x[j] : term;
      fetch_add(cells + i, term);
    }
  } else {
    add_vector(cells, x);
  }
}

// @provides arrival_step
// A counter of arrivals needs no memset. It counts in steps of this odd number, so that whatever else its memory held
// is no count at all, but for a chance of one in 2^54. The last to arrive leaves it at zero.
constexpr u64 arrival_step = 0x8fbde20b0a4f6eafull;

// @provides number_arrival
// Which of `count` arrivals this is, from 0 on. All that the earlier ones published is visible.
KILN_INLINE i32 number_arrival(i64* counters, i32 index, i32 count) {
  constexpr u64 inverse_step = 0x289c07fea346a84full;
  u64* const counter = (u64*)global_bytes<MemoryUse::update, 1>(counters, index);
  u64 seen = add_and_acquire(counter, arrival_step);
  while (seen * inverse_step >= u64(count)) {
    // Zero it, unless another block already has, and arrive again.
    for (u64 expected = seen + arrival_step; expected * inverse_step >= u64(count); expected = seen == expected ? 0 : seen)
      seen = atomicCAS(counter, expected, 0ull);
    seen = add_and_acquire(counter, arrival_step);
  }
  if (seen * inverse_step == u64(count - 1)) *(volatile u64*)counter = 0;
  return i32(seen * inverse_step);
}

// @provides count_arrival
// Whether this is the last.
KILN_INLINE bool count_arrival(i64* counters, i32 index, i32 count) {
  return number_arrival(counters, index, count) == count - 1;
}

// @provides others_have_arrived
// The same, for a block that only arrives if it is the last.
KILN_INLINE bool others_have_arrived(i64* counters, i32 index, i32 count) {
  const u64 all_but_one = (count - 1) * arrival_step;
  return swap_and_acquire((u64*)global_bytes<MemoryUse::update, 1>(counters, index), all_but_one, 0) == all_but_one;
}
