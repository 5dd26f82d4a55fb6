/* What the launcher and a library's own code share. KILN_API is the linkage of the launcher's functions.
 *
 * A status is 0, one of these, or the driver's result negated. */

enum {
  kiln_bad_size = 1, kiln_no_target, kiln_bad_workspace, kiln_too_large, kiln_no_memory, kiln_no_shared_memory,
  kiln_no_plan, kiln_first_fault = 16
};
/* The status of an argument is `kiln_first_fault + kiln_faults * index` plus one of these. */
enum { kiln_bad_value, kiln_bad_overlap, kiln_bad_layout, kiln_faults };

#define KILN_TRY(status) do { const int failed = (status); if (failed != 0) return failed; } while (0)

enum kiln_role { kiln_input, kiln_output, kiln_inout, kiln_scalar, kiln_table, kiln_scratch, kiln_zeroed };

/* A tensor as the rules take it, or a scalar's bits. */
typedef int64_t kiln_slots[1 + 2 * KILN_MAX_RANK];

struct CUstream_st;
struct kiln_context;
struct kiln_loaded;

struct kiln_map {
  uint64_t words[16];
} __attribute__((aligned(128)));

struct kiln_declared {
  enum kiln_role role;
  int rank, bits;
  const char* faults[kiln_faults];
};

struct kiln_facts {
  int unit_axis, alignment, whole_rows, long_axis;
};

/* The caller sets `kernel`, gives `dim` and `arg` their room, and zeroes the rest. */
struct kiln_call {
  const struct kiln_kernel* kernel;
  int64_t* dim;
  kiln_slots* arg;
  int64_t sm_count, workspace_bytes, zeroed_bytes, split[kiln_split_fields];
  int empty_grid, wide, splits, follows_allocation;
  const struct kiln_variant* variant;
  struct kiln_context* context;
  const struct kiln_loaded* loaded;
  struct CUstream_st* stream;
};

struct kiln_variant {
  int version;
  char suffix;
  const void *cubin, *ptx;
  const char* entry;
  int threads, cluster, shared_bytes, persistent, dependent_launch, wide, split;
  const struct kiln_facts* facts; /* one for each argument */
  int (*run)(struct kiln_call* call);
  struct kiln_loaded** loaded; /* a list, with an entry for each context */
};

/* The variants are in the order of preference. */
struct kiln_kernel {
  int dim_count, argument_count, variant_count;
  const struct kiln_declared* declared;
  const struct kiln_variant* variants;
  int (*find_shapes)(struct kiln_call* call);
};

/* A kernel that was tuned for these sizes. The choices of one target stand together, from small to large. */
struct kiln_choice {
  const struct kiln_kernel* kernel;
  const int64_t* sizes;
};

/* An operator's plans for one target. A row has the first and the last value of each size, and where its plan starts
 * in `numbers`. A size goes in steps of its period. The rows are sorted by each size's remainder, and then its value.
 * runtime/aot/library.h says what a plan holds. */
struct kiln_table {
  int row_count;
  const int64_t* periods;
  const int64_t* rows;
  const uint32_t* numbers;
  const uint64_t* factors;
  const struct kiln_kernel* const* kernels;
};

/* `outer` holds the sizes and the operands, and `inner` has room for any of the launches. */
struct kiln_operation {
  struct kiln_call outer, inner;
  int table_count;
  const struct kiln_table* tables;
  int64_t* temporaries;
  int64_t steps[KILN_MAX_RANK]; /* each size over its period */
};

KILN_API void kiln_split(struct kiln_call* call, const struct kiln_work* work, int64_t asked);
KILN_API int kiln_measure(struct kiln_call* call);
KILN_API int kiln_choose(struct kiln_call* call, const struct kiln_choice* choices, int count, const int64_t* sizes,
                         int size_count);
KILN_API int kiln_take_tensor(struct kiln_call* call, int index, const void* data, const int64_t* strides);
KILN_API int kiln_run(struct kiln_call* call, void* workspace, size_t workspace_bytes, struct CUstream_st* stream);
KILN_API int kiln_measure_operation(struct kiln_operation* operation);
KILN_API int kiln_run_operation(struct kiln_operation* operation, void* workspace, size_t workspace_bytes,
                                struct CUstream_st* stream);
KILN_API int kiln_find_last_words(struct kiln_call* call, uint64_t* address);
KILN_API int kiln_encode(struct kiln_call* call, struct kiln_map* map, int64_t base, int type, int rank,
                         uint64_t* extents, uint64_t* strides, const uint32_t* box, int swizzle, int promotion);
KILN_API int kiln_start(struct kiln_call* call, int64_t wanted, void** parameters);
KILN_API const char* kiln_text_of(const struct kiln_kernel* kernel, int status);
