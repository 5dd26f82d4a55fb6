/* Chooses among kernels: by the sizes that they were tuned for, or by an operator's table of plans. */

/* 0 if some variant runs on the GPU and fits it. */
static int kiln_serves(const struct kiln_kernel* kernel, const struct kiln_context* context) {
  int status = kiln_no_target;
  for (int index = 0; index < kernel->variant_count; ++index) {
    if (kiln_image_of(&kernel->variants[index], context) == NULL) continue;
    if (kernel->variants[index].shared_bytes <= context->shared_per_block) return 0;
    status = kiln_no_shared_memory;
  }
  return status;
}

/* Takes the first of the GPU's newest target whose sizes are at least the call's, or else its last. */
KILN_API int kiln_choose(struct kiln_call* call, const struct kiln_choice* choices, int count, const int64_t* sizes,
                         int size_count) {
  const struct kiln_variant* taken = NULL;
  int status = kiln_no_target;
  for (int index = 0; index < count; ++index) {
    const struct kiln_variant* target = choices[index].kernel->variants;
    const int refusal = kiln_serves(choices[index].kernel, call->context);
    int covers = 1;
    if (taken != NULL && (taken->version != target->version || taken->suffix != target->suffix)) break;
    if (refusal == kiln_no_shared_memory) status = refusal;
    if (refusal != 0) continue;
    call->kernel = choices[index].kernel;
    taken = target;
    for (int at = 0; at < size_count; ++at) covers &= sizes[at] <= choices[index].sizes[at];
    if (covers) break;
  }
  return taken != NULL ? kiln_measure(call) : status;
}

/* The next of a plan's numbers. Each has a factor for every product of distinct sizes, counted in periods. */
static int64_t kiln_next(const struct kiln_operation* operation, const uint32_t** plan) {
  const struct kiln_call* outer = &operation->outer;
  const uint64_t* factors = operation->tables->factors + *(*plan)++;
  uint64_t sum = 0;
  for (unsigned sizes = 0; sizes < 1u << outer->kernel->dim_count; ++sizes) {
    uint64_t term = factors[sizes];
    for (int size = 0; sizes >> size != 0; ++size) term *= sizes >> size & 1 ? (uint64_t)operation->steps[size] : 1;
    sum += term;
  }
  return (int64_t)sum;
}

static const uint32_t* kiln_plan_in(const struct kiln_table* table, const struct kiln_call* outer) {
  const int count = outer->kernel->dim_count;
  for (int low = 0, high = table->row_count; low < high;) {
    const int middle = low + (high - low) / 2;
    const int64_t* row = table->rows + middle * (2 * count + 1);
    int64_t order = 0;
    for (int size = 0; size < count && order == 0; ++size) {
      const int64_t dim = outer->dim[size], first = row[2 * size], last = row[2 * size + 1];
      const int64_t mask = table->periods[size] - 1;
      order = (dim & mask) - (first & mask);
      if (order == 0) order = (dim > last) - (dim < first);
    }
    if (order == 0) return table->numbers + row[2 * count];
    if (order < 0) high = middle; else low = middle + 1;
  }
  return NULL;
}

enum kiln_walk { kiln_measuring, kiln_checking, kiln_launching };

/* Reads one launch into `inner`. Only `kiln_measuring` does without the operands' addresses. */
static int kiln_read_launch(struct kiln_operation* operation, const uint32_t** plan, enum kiln_walk walk) {
  struct kiln_call *outer = &operation->outer, *call = &operation->inner;
  const struct kiln_kernel* kernel = call->kernel = operation->tables->kernels[kiln_next(operation, plan)];
  call->context = outer->context;
  KILN_TRY(kiln_serves(kernel, call->context));
  for (int index = 0; index < kernel->dim_count; ++index) call->dim[index] = kiln_next(operation, plan);
  for (int index = 0; index < kernel->argument_count; ++index) {
    if (kernel->declared[index].role == kiln_scalar) call->arg[index][0] = kiln_next(operation, plan);
  }
  KILN_TRY(kiln_measure(call));
  for (int index = 0; index < kernel->argument_count; ++index) {
    if (!kiln_is_passed_tensor(call, index)) continue;
    const int64_t base = kiln_next(operation, plan), offset = kiln_next(operation, plan);
    const int64_t start = base < 0 ? operation->temporaries[~base] : outer->arg[base][0];
    int64_t strides[KILN_MAX_RANK];
    for (int axis = 0; axis < kernel->declared[index].rank; ++axis) strides[axis] = kiln_next(operation, plan);
    if (walk != kiln_measuring) KILN_TRY(kiln_take_tensor(call, index, (const void*)(intptr_t)(start + offset), strides));
  }
  return walk == kiln_measuring ? 0 : kiln_choose_variant(call);
}

/* Goes through the plan of the first table. The temporaries lie first in the workspace, and the launches share the rest. */
static int kiln_walk_plan(struct kiln_operation* operation, enum kiln_walk walk, int64_t workspace) {
  struct kiln_call *outer = &operation->outer, *call = &operation->inner;
  const uint32_t* plan = kiln_plan_in(operation->tables, outer);
  int64_t used = 0, most = 0;
  if (plan == NULL) return kiln_no_plan;
  for (int size = 0; size < outer->kernel->dim_count; ++size) {
    operation->steps[size] = outer->dim[size] / operation->tables->periods[size];
  }
  for (int64_t index = 0, count = kiln_next(operation, &plan); index < count; ++index) {
    operation->temporaries[index] = workspace + used;
    used += (kiln_next(operation, &plan) + 255) / 256 * 256;
  }
  for (int64_t index = 0, count = kiln_next(operation, &plan); index < count; ++index) {
    const int status = kiln_read_launch(operation, &plan, walk);
    if (status != 0) return status < kiln_first_fault ? status : kiln_no_plan;
    if (call->workspace_bytes > most) most = call->workspace_bytes;
    call->stream = outer->stream;
    call->follows_allocation = index == 0 && outer->follows_allocation;
    if (walk == kiln_launching) KILN_TRY(kiln_launch(call, (uint64_t)(workspace + used)));
  }
  outer->workspace_bytes = used + most;
  return 0;
}

/* Leaves in `tables` the newest target that serves the call. */
KILN_API int kiln_measure_operation(struct kiln_operation* operation) {
  int status = kiln_no_target;
  KILN_TRY(kiln_measure(&operation->outer));
  for (; operation->table_count > 0; --operation->table_count, ++operation->tables) {
    const struct kiln_kernel* sample = operation->tables->kernels[0];
    if (sample != NULL && kiln_serves(sample, operation->outer.context) == kiln_no_target) continue;
    status = kiln_walk_plan(operation, kiln_measuring, 0);
    if (status != kiln_no_shared_memory) break;
  }
  return status;
}

static int kiln_launch_plan(void* operation, uint64_t workspace) {
  return kiln_walk_plan((struct kiln_operation*)operation, kiln_launching, (int64_t)workspace);
}

KILN_API int kiln_run_operation(struct kiln_operation* operation, void* workspace, size_t workspace_bytes,
                                struct CUstream_st* stream) {
  struct kiln_call* outer = &operation->outer;
  for (int index = 0; index < outer->kernel->argument_count; ++index) {
    if (outer->arg[index][0] % 16 != 0 && !kiln_is_empty(outer->arg[index], outer->kernel->declared[index].rank)) {
      return kiln_fault(index, kiln_bad_layout);
    }
  }
  KILN_TRY(kiln_check_memory(outer, workspace, workspace_bytes));
  KILN_TRY(kiln_walk_plan(operation, kiln_checking, (int64_t)1 << 56));
  outer->stream = stream;
  return kiln_with_workspace(outer, workspace, kiln_launch_plan, operation);
}
