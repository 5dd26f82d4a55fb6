/* How a call's last wave of blocks is cut along its loop of gemms. Like rules.inc, this is shared with the libraries.
 *
 * The first `whole` of the author's blocks run as written. Each of the `tail` after them becomes `parts` blocks, which
 * start on the same trips at the same time, so that they still share operands in L2. The parts are equal if `length`
 * is 0. Otherwise all but the last have that many trips and an SM of their own, and the SMs that are left over take the
 * short last parts in turn. */
enum kiln_split_field { kiln_whole, kiln_tail, kiln_parts, kiln_length, kiln_split_fields };

struct kiln_work {
  int64_t blocks, cluster; /* in whole clusters, and the size of one */
  int64_t trips;           /* below 0 if only the device knows */
  int64_t trip_cycles, part_bytes;
};

/* Cycles of an H100's SM: to write a part and count it, and for the last to arrive to add them all. */
static inline int64_t kiln_saving_cycles(const struct kiln_work* work) { return 1500 + work->part_bytes / 30; }
static inline int64_t kiln_adding_cycles(const struct kiln_work* work, int64_t parts) {
  return 2200 + (parts > 2 ? parts : 1) * (30 + work->part_bytes / 50);
}

/* Fills `split` for a number of parts, and estimates the cycles of the last wave. */
static inline int64_t kiln_cut(const struct kiln_work* work, int64_t sms, int64_t parts, int64_t* split) {
  const int64_t wave = sms < work->cluster ? work->cluster : sms / work->cluster * work->cluster;
  const int64_t tail = parts > 1 ? (work->blocks - 1) % wave + 1 : 0, spare = wave - tail * (parts - 1);
  const int64_t trips = work->trips > 0 ? work->trips : 0, saving = kiln_saving_cycles(work);
  split[kiln_whole] = work->blocks - tail;
  split[kiln_tail] = tail;
  split[kiln_parts] = parts;
  split[kiln_length] = 0;
  if (parts == 1) return trips * work->trip_cycles;
  /* Larger clusters leave SMs unused, and only the GPU knows how many. */
  if (spare > 0 && spare < tail && work->cluster <= 2) {
    const int64_t turns = (tail + spare - 1) / spare, shares = 1 + turns * (parts - 1);
    const int64_t length = (turns * (trips + saving / work->trip_cycles) + shares - 1) / shares;
    if (length * (parts - 1) < trips) {
      split[kiln_length] = length;
      /* Of two parts, the long one finds the other there and writes nothing. */
      return length * work->trip_cycles + (parts > 2 ? saving : 700) + kiln_adding_cycles(work, parts);
    }
  }
  return (tail * parts + wave - 1) / wave * ((trips + parts - 1) / parts * work->trip_cycles + saving) +
         kiln_adding_cycles(work, parts);
}

/* The parts that end the last wave soonest. */
static inline int64_t kiln_best_parts(const struct kiln_work* work, int64_t sms) {
  int64_t split[kiln_split_fields], best = 1, least = kiln_cut(work, sms, 1, split);
  if (least <= kiln_saving_cycles(work) + kiln_adding_cycles(work, 2)) return 1;
  kiln_cut(work, sms, 2, split);
  const int64_t filling = sms / split[kiln_tail];
  for (int64_t parts = filling + 1; parts > 1; parts = parts > filling ? filling : parts * 3 / 4) {
    const int64_t cycles = kiln_cut(work, sms, parts, split);
    if (cycles >= least) continue;
    best = parts;
    least = cycles;
  }
  return best;
}

/* Fills `split` for the parts that a schedule asks for. For 0 it splits where that saves a sixth of the whole time. */
static inline void kiln_plan_split(const struct kiln_work* work, int64_t sms, int64_t asked, int64_t* split) {
  const int64_t most = (int64_t)1 << 28, launch_cycles = 4000;
  if (work->blocks < 1 || work->blocks > most || work->trips > most) {
    kiln_cut(work, sms, 1, split);
  } else if (asked > 0) {
    kiln_cut(work, sms, asked, split);
  } else {
    const int64_t wave_cycles = kiln_cut(work, sms, 1, split);
    const int64_t saved = wave_cycles - kiln_cut(work, sms, kiln_best_parts(work, sms), split);
    if ((6 * saved - launch_cycles) / ((work->blocks + sms - 1) / sms) <= wave_cycles) kiln_cut(work, sms, 1, split);
  }
}
