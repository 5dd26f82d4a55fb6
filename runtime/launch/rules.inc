/* The rules of a launch. They are written in the C that is also C++, so that Kiln's runtime and the libraries that it
 * emits share one definition.
 *
 * A tensor `t` is a run of integers: its address, then `rank` extents, then `rank` strides in elements of `bits` bits.
 * The stride of an axis with fewer than two elements means nothing, and nor does anything about an empty tensor. */

#define KILN_MAX_RANK 8
/* The result of an overflow or a division by zero, and of whatever is computed from one. */
#define KILN_UNDEFINED INT64_MIN
/* The most tries that a search for an overlap takes. */
#define KILN_PATIENCE 1000000
#define KILN_LAST_WORDS_BYTES 4096

enum kiln_op {
  kiln_op_add = 5, kiln_op_sub, kiln_op_mul, kiln_op_div, kiln_op_rem, kiln_op_floor_div, kiln_op_ceil_div,
  kiln_op_min, kiln_op_max, kiln_op_shl, kiln_op_shr, kiln_op_bit_and, kiln_op_bit_or, kiln_op_bit_xor, kiln_op_less,
  kiln_op_less_equal, kiln_op_equal, kiln_op_not_equal
};

static inline int64_t kiln_apply(int op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == KILN_UNDEFINED || b == KILN_UNDEFINED) return KILN_UNDEFINED;
  switch (op) {
    case kiln_op_add: return __builtin_add_overflow(a, b, &result) ? KILN_UNDEFINED : result;
    case kiln_op_sub: return __builtin_sub_overflow(a, b, &result) ? KILN_UNDEFINED : result;
    case kiln_op_mul: return __builtin_mul_overflow(a, b, &result) ? KILN_UNDEFINED : result;
    case kiln_op_div: return b == 0 ? KILN_UNDEFINED : a / b;
    case kiln_op_rem: return b == 0 ? KILN_UNDEFINED : a % b;
    case kiln_op_floor_div: return b == 0 ? KILN_UNDEFINED : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case kiln_op_ceil_div: return b == 0 ? KILN_UNDEFINED : a / b + (a % b != 0 && (a < 0) == (b < 0));
    case kiln_op_min: return a < b ? a : b;
    case kiln_op_max: return a < b ? b : a;
    case kiln_op_shl: return b < 0 || b > 63 ? KILN_UNDEFINED : (int64_t)((uint64_t)a << b);
    case kiln_op_shr: return b < 0 || b > 63 ? KILN_UNDEFINED : a >> b;
    case kiln_op_bit_and: return a & b;
    case kiln_op_bit_or: return a | b;
    case kiln_op_bit_xor: return a ^ b;
    case kiln_op_less: return a < b;
    case kiln_op_less_equal: return a <= b;
    case kiln_op_equal: return a == b;
    default: return a != b;
  }
}

static inline int64_t kiln_select(int64_t condition, int64_t then, int64_t otherwise) {
  return condition == KILN_UNDEFINED ? KILN_UNDEFINED : condition != 0 ? then : otherwise;
}

static inline int kiln_is_empty(const int64_t* t, int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    if (t[1 + axis] == 0) return 1;
  }
  return 0;
}

/* The half-bytes from `first` up to `end` hold all of a tensor that is not empty. False if no memory is that large. */
static inline int kiln_span(const int64_t* t, int rank, int bits, int64_t* first, int64_t* end) {
  const int64_t limit = (int64_t)1 << 57;
  if (t[0] < 0 || t[0] > limit) return 0;
  *first = 2 * t[0];
  *end = *first + bits / 4;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(t[1 + axis] - 1, t[1 + rank + axis], &reach) ||
        __builtin_mul_overflow(reach, (int64_t)(bits / 4), &reach) || reach > limit || reach < -limit) {
      return 0;
    }
    *(reach < 0 ? first : end) += reach;
  }
  return 1;
}

/* The largest power of two up to 16 that divides the address and, in bytes, each stride but that of `unit_axis`. It is
 * 0 if a stride is not whole bytes, and at most 8 if a tensor map could not hold one. */
static inline int kiln_alignment(const int64_t* t, int rank, int bits, int unit_axis) {
  uint64_t half_bytes = 32 | (uint64_t)t[0] * 2;
  for (int axis = 0; axis < rank; ++axis) {
    const uint64_t stride = (uint64_t)t[1 + rank + axis] * (uint64_t)(bits / 4);
    if (axis != unit_axis && t[1 + axis] > 1) half_bytes |= stride | (stride >> 41 != 0 ? 16 : 0);
  }
  return (int)((half_bytes & (0 - half_bytes)) / 2);
}

static inline int kiln_has_whole_rows(const int64_t* t, int bits, int unit_axis) {
  return unit_axis >= 0 && (uint64_t)t[1 + unit_axis] * (uint64_t)bits % 128 == 0;
}

static inline int kiln_has_long_axis(const int64_t* t, int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    if (t[1 + axis] > 1 << 30) return 1;
  }
  return 0;
}

enum kiln_fit { kiln_fits, kiln_misfit_unit_axis, kiln_misfit_alignment, kiln_misfit_rows, kiln_misfit_length };

/* Whether code that assumes the last four arguments may run on a tensor. */
static inline enum kiln_fit kiln_fit_of(const int64_t* t, int rank, int bits, int unit_axis, int alignment,
                                        int whole_rows, int long_axis) {
  if (!long_axis && kiln_has_long_axis(t, rank)) return kiln_misfit_length;
  if (kiln_is_empty(t, rank)) return kiln_fits;
  if (unit_axis >= 0 && t[1 + unit_axis] > 1 && t[1 + rank + unit_axis] != 1) return kiln_misfit_unit_axis;
  if (kiln_alignment(t, rank, bits, unit_axis) < alignment) return kiln_misfit_alignment;
  return whole_rows && !kiln_has_whole_rows(t, bits, unit_axis) ? kiln_misfit_rows : kiln_fits;
}

/* Gives the strides that mean nothing the values that compiled code expects. */
static inline void kiln_settle_strides(int64_t* t, int rank, int unit_axis) {
  const int empty = kiln_is_empty(t, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (empty || t[1 + axis] < 2) t[1 + rank + axis] = axis == unit_axis;
  }
}

/* Gives a tensor row-major strides, and the offset `*used` as its address. `*used` grows by a multiple of 256 bytes, or
 * becomes undefined if an extent is negative or huge. */
static inline void kiln_lay_out(int64_t* t, int rank, int bits, int64_t* used) {
  int64_t count = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    t[1 + rank + axis] = count;
    count = t[1 + axis] < 0 ? KILN_UNDEFINED : kiln_apply(kiln_op_mul, count, t[1 + axis]);
    if (bits == 4) count = kiln_apply(kiln_op_add, count, count & 1);
  }
  t[0] = *used;
  count = kiln_apply(kiln_op_ceil_div, kiln_apply(kiln_op_mul, count, bits), 2048);
  *used = kiln_apply(kiln_op_add, *used, kiln_apply(kiln_op_mul, count, 256));
}

/* Steps of falling size, each of which may be taken up to `most` times. */
struct kiln_steps {
  int64_t size[2 * KILN_MAX_RANK + 2], most[2 * KILN_MAX_RANK + 2];
  int count, patience;
};

static inline void kiln_add_step(struct kiln_steps* steps, int64_t size, int64_t most) {
  int at = 0;
  if (size == 0 || most == 0) return;
  while (at < steps->count && steps->size[at] > size) ++at;
  if (at < steps->count && steps->size[at] == size) {
    steps->most[at] += most;
    return;
  }
  for (int moved = steps->count++; moved > at; --moved) {
    steps->size[moved] = steps->size[moved - 1];
    steps->most[moved] = steps->most[moved - 1];
  }
  steps->size[at] = size;
  steps->most[at] = most;
}

static inline void kiln_add_steps_of(struct kiln_steps* steps, const int64_t* t, int rank, int bits) {
  kiln_add_step(steps, 1, bits / 4 - 1);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = t[1 + axis] > 1 ? t[1 + rank + axis] * (bits / 4) : 0;
    kiln_add_step(steps, stride < 0 ? -stride : stride, t[1 + axis] - 1);
  }
}

/* Whether what the large steps cannot make of `distance`, by their common divisor, is too much for the small ones. */
static inline int kiln_is_indivisible(const struct kiln_steps* steps, int at, int64_t distance, int64_t reach) {
  for (int64_t divisor = 0; at < steps->count; ++at) {
    for (int64_t other = steps->size[at]; other != 0;) {
      const int64_t rest = divisor % other;
      divisor = other;
      other = rest;
    }
    reach -= steps->size[at] * steps->most[at];
    if (distance % divisor > reach) return 1;
  }
  return 0;
}

/* Whether the steps from `at` on, which together cover `reach`, add up to `distance`. True once patience runs out. */
static inline int kiln_reaches(struct kiln_steps* steps, int at, int64_t distance, int64_t reach) {
  if (at == steps->count) return distance == 0;
  const int64_t size = steps->size[at], rest = reach - size * steps->most[at];
  int64_t taken = distance / size < steps->most[at] ? distance / size : steps->most[at];
  for (int tries = 0; taken >= 0 && distance - taken * size <= rest; --taken) {
    if (++tries == 3 && kiln_is_indivisible(steps, at, distance, reach)) return 0;
    if (--steps->patience < 0 || kiln_reaches(steps, at + 1, distance - taken * size, rest)) return 1;
  }
  return 0;
}

/* Whether two tensors share an element, or interleave too intricately to tell. */
static inline int kiln_overlap(const int64_t* t, int t_rank, int t_bits, const int64_t* u, int u_rank, int u_bits) {
  int64_t t_first = 0, t_end = 0, u_first = 0, u_end = 0;
  struct kiln_steps steps;
  if (kiln_is_empty(t, t_rank) || kiln_is_empty(u, u_rank)) return 0;
  if (!kiln_span(t, t_rank, t_bits, &t_first, &t_end) || !kiln_span(u, u_rank, u_bits, &u_first, &u_end)) return 0;
  if (t_end <= u_first || u_end <= t_first) return 0;
  /* Step up from the first half-byte of one and down from the last of the other, until they meet. */
  steps.count = 0;
  steps.patience = KILN_PATIENCE;
  kiln_add_steps_of(&steps, t, t_rank, t_bits);
  kiln_add_steps_of(&steps, u, u_rank, u_bits);
  return kiln_reaches(&steps, 0, u_end - 1 - t_first, (t_end - 1 - t_first) + (u_end - 1 - u_first));
}

/* The same of two elements of one tensor, which has a `kiln_span`: one or more steps along some axis are undone by the
 * axes of shorter strides, each of which may go either way. */
static inline int kiln_overlaps_itself(const int64_t* t, int rank) {
  int64_t size[KILN_MAX_RANK];
  if (kiln_is_empty(t, rank)) return 0;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = t[1 + axis] > 1 ? t[1 + rank + axis] : 0;
    size[axis] = stride < 0 ? -stride : stride;
  }
  for (int axis = 0; axis < rank; ++axis) {
    struct kiln_steps steps;
    int64_t back = 0;
    steps.count = 0;
    steps.patience = KILN_PATIENCE;
    for (int other = 0; other < rank; ++other) {
      if (other == axis || size[other] > size[axis]) continue;
      back += size[other] * (t[1 + other] - 1);
      kiln_add_step(&steps, size[other], 2 * (t[1 + other] - 1));
    }
    if (t[1 + axis] < 2 || size[axis] > back) continue;
    kiln_add_step(&steps, size[axis], t[1 + axis] - 2);
    if (kiln_reaches(&steps, 0, back - size[axis], 2 * back + size[axis] * (t[1 + axis] - 2))) return 1;
  }
  return 0;
}

/* The side of a box that takes just what boxes of `side` leave over at the end of an axis. */
static inline uint32_t kiln_edge_of(uint64_t extent, uint32_t side) { return extent % side == 0 ? 1 : (uint32_t)(extent % side); }

/* Makes a tensor map that can be encoded. One with an extent below 1 becomes a single element: the result is then true,
 * and its base must be some zeros. */
static inline int kiln_settle_map(int rank, uint64_t* extents, uint64_t* strides) {
  int empty = 0;
  for (int axis = 0; axis < rank; ++axis) empty |= (int64_t)extents[axis] < 1;
  for (int axis = 0; axis < rank; ++axis) {
    if (empty) extents[axis] = 1;
    if (axis > 0) strides[axis - 1] = empty ? 0 : strides[axis - 1] % ((uint64_t)1 << 40);
  }
  return empty;
}

/* A persistent kernel counts its work in 32 bits and steps past the end, so it has the lower limit. */
static inline int kiln_too_many_blocks(int64_t wanted, int persistent, int cluster) {
  return wanted == KILN_UNDEFINED || wanted > (persistent ? 1 << 30 : INT32_MAX / cluster * cluster);
}

/* The blocks to start, in whole clusters. `resident` is how many fit at once if the kernel is persistent, else 0. */
static inline int64_t kiln_blocks_to_start(int64_t wanted, int64_t resident, int cluster) {
  const int64_t blocks = resident > 0 && resident < wanted ? resident : wanted;
  return cluster == 1 ? blocks : (blocks + cluster - 1) / cluster * cluster;
}

enum kiln_image { kiln_no_image, kiln_ptx_image, kiln_cubin_image };

/* Tegra's GPUs share no machine code with any other. */
static inline int kiln_is_tegra(int version) { return version == 87 || version == 88 || version == 101 || version == 110; }

/* Which form of the code for a target, such as 90 and 'a', runs on a GPU, such as 86. */
static inline enum kiln_image kiln_image_for(int version, char suffix, int gpu) {
  if (gpu < version || (suffix == 'a' && gpu != version)) return kiln_no_image;
  if (gpu == version || (gpu / 10 == version / 10 && !kiln_is_tegra(gpu) && !kiln_is_tegra(version))) return kiln_cubin_image;
  return suffix == 0 ? kiln_ptx_image : kiln_no_image;
}
