// How tiles change hands between loads and gemms, and how blocks find their work.

// @provides Cursor
// Moves round a ring of slots. It starts just before the first, and `phase` changes with each round.
template <int stages> struct Cursor {
  i32 phase = 0, slot = stages - 1;

  KILN_INLINE void advance() {
    const bool wraps = stages == 1 || slot == stages - 1;
    phase ^= wraps ? 1 : 0;
    slot = wraps ? 0 : slot + 1;
  }
};

// @provides Ring
// Slots of shared memory that a producer fills and consumers read. Each has a "full" and an "empty" barrier.
template <int stages> struct Ring {
  i32 barriers;
  // A fresh barrier lets a wait for the odd phase pass, so each slot starts empty.
  Cursor<stages> filling = {0}, reading = {1}, freeing = {};

  KILN_INLINE i32 full(i32 slot) const { return barriers + slot * 8; }
  KILN_INLINE i32 empty(i32 slot) const { return barriers + slot * 8 + stages * 8; }
  KILN_INLINE void init(int fillers, int readers) {
#pragma unroll
    for (int slot = 0; slot < stages; ++slot) {
      init_barrier(full(slot), fillers);
      init_barrier(empty(slot), readers);
    }
  }

  // The producer takes an empty slot. Its loads then signal `filled()`.
  KILN_INLINE void acquire() {
    filling.advance();
    wait_barrier(empty(filling.slot), filling.phase);
  }
  KILN_INLINE i32 filled() const { return full(filling.slot); }
  // The other blocks of a cluster signal this one, so it must stay until they have freed every slot.
  KILN_INLINE void wait_until_empty() {
#pragma unroll 1
    for (int slot = 0; slot < stages; ++slot) acquire();
  }

  // A consumer takes the next full slot, and later frees the oldest: here, or in the block of that rank.
  KILN_INLINE void wait() {
    reading.advance();
    wait_barrier(full(reading.slot), reading.phase);
  }
  KILN_INLINE void release(bool signals) {
    freeing.advance();
    if (signals) arrive(empty(freeing.slot));
  }
  KILN_INLINE void release(bool signals, int rank) {
    freeing.advance();
    if (signals) arrive_in_cluster(empty(freeing.slot), rank);
  }
};

// @provides lines_inside
// How many of a tile's `lines` from `start` on lie before `end`. It rounds up to whole boxes, unless an edge map has just
// the rest.
template <int lines, int box, bool has_edge_map = true, class End, class Start>
KILN_INLINE i32 lines_inside(End end, Start start) {
  const u32 room = u32(minimum(maximum(i64(end) - i64(start), 0LL), i64(lines)));
  const u32 rest = sizeof(End) == 4 ? u32(end) % box : u32(u64(end) % box);
  return has_edge_map && room % box == rest ? room : (room + (box - 1)) / box * box;
}

// @provides lines_to_load
// TMA fills lines with zeros slowly, so that stops once every slot holds them. `fills` may wrap, which only costs time.
template <int lines, int stages> KILN_INLINE i32 lines_to_load(i32& fills, i32 inside) {
  const bool has_zeros = fills >= stages;
  fills = i32(u32(fills) + 1);
  return has_zeros ? inside : lines;
}

// @provides wait_for_staging
// Until TMA has read all staged stores, or all but the last.
KILN_INLINE void wait_for_staging(bool but_last) {
  if (but_last) wait_store_reads<1>();
  else wait_store_reads<0>();
}

// @provides prefetch_maps
template <class... Maps> KILN_INLINE void prefetch_maps(const Maps&... maps) { (prefetch_map(maps), ...); }

// @provides reciprocal_of
// A division takes some 100 cycles, so a block that divides by one number often does it once.
KILN_INLINE i32 reciprocal_of(i32 divisor) { return i32(quotient(0x7fffffffu, u32(divisor))); }

// @provides quotient_by
KILN_INLINE i32 quotient_by(i32 number, i32 divisor, i32 reciprocal) {
  const i32 guess = i32(i64(number) * reciprocal >> 31);  // 1 too small at worst
  return guess + (number - guess * divisor >= divisor ? 1 : 0);
}

// @provides Patch
struct Patch { i32 x, y; };

// @provides in_bands
// The patch of the grid that takes the turn of (x, y), if bands of `band` rows are walked column by column. Neighbours in
// time then share their operands in L2.
template <int band, class... Reciprocal>
KILN_INLINE Patch in_bands(i32 x, i32 y, i32 columns, i32 rows, i32 last_band, Reciprocal... by_last_band) {
  const i32 first = u32(y) / band * band, turn = i32(u32(y) % band) * columns + x;
  i32 column;
  if constexpr (sizeof...(by_last_band) > 0) column = quotient_by(turn, last_band, by_last_band...);
  else column = quotient(u32(turn), u32(last_band));
  const bool is_full = rows - first >= band;
  return {is_full ? i32(u32(turn) / band) : column, first + (is_full ? i32(u32(turn) % band) : turn - column * last_band)};
}
