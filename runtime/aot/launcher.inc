/* The part of the CUDA driver's interface that this file uses. It is declared here so that no CUDA header is needed. */

struct kiln_attribute {
  int id, padding;
  unsigned value[16];
} __attribute__((aligned(8)));

struct kiln_config {
  unsigned grid[3], block[3], shared_bytes;
  struct CUstream_st* stream;
  struct kiln_attribute* attributes;
  unsigned attribute_count;
};

#ifdef __cplusplus
extern "C" {
#endif
int cuInit(unsigned flags);
int cuGetErrorString(int result, const char** text);
int cuDeviceGet(int* device, int index);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxGetCurrent(void** context);
int cuCtxSetCurrent(void* context);
int cuCtxGetId(void* context, unsigned long long* id);
int cuCtxGetDevice(int* device);
int cuThreadExchangeStreamCaptureMode(int* mode);
int cuModuleLoadData(void** module, const void* image);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, void* module, const char* name);
int cuFuncSetAttribute(void* function, int attribute, int value);
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* function, int threads, size_t shared_bytes);
int cuOccupancyMaxActiveClusters(int* clusters, void* function, const struct kiln_config* config);
int cuTensorMapEncodeTiled(struct kiln_map* map, int type, uint32_t rank, void* base, const uint64_t* extents,
                           const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave,
                           int swizzle, int promotion, int fill);
int cuMemAllocAsync(uint64_t* address, size_t bytes, struct CUstream_st* stream);
int cuMemFreeAsync(uint64_t address, struct CUstream_st* stream);
int cuMemHostRegister_v2(void* memory, size_t bytes, unsigned flags);
int cuMemHostGetDevicePointer_v2(uint64_t* address, void* memory, unsigned flags);
int cuMemsetD8Async(uint64_t address, unsigned char value, size_t bytes, struct CUstream_st* stream);
int cuLaunchKernelEx(const struct kiln_config* config, void* function, void** parameters, void** extra);
#ifdef __cplusplus
}
#endif

/* Checks a call, picks a variant and launches it. */

#define KILN_CUDA(result) KILN_TRY(-(result))
/* The capture mode in which a thread may load code and allocate without breaking a capture, its own or another's. */
#define KILN_RELAXED 2
#define KILN_PREPEND(list, entry) \
  while (!__atomic_compare_exchange_n(list, &(entry)->next, entry, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}

/* What is known of one CUDA context, and of a variant in it. Threads that race may each add one, which does no harm. */
struct kiln_context {
  unsigned long long id;
  int version, sm_count, shared_per_block;
  uint64_t zeros, last_words;
  struct kiln_context* next;
};

struct kiln_loaded {
  unsigned long long context;
  void* function;
  int64_t resident;
  struct kiln_loaded* next;
};

static struct kiln_context* kiln_contexts;

static int kiln_fault(int index, int fault) { return kiln_first_fault + kiln_faults * index + fault; }
static int kiln_is_passed_tensor(const struct kiln_call* call, int index) { return call->kernel->declared[index].role <= kiln_inout; }
static int kiln_is_workspace(const struct kiln_call* call, int index) { return call->kernel->declared[index].role >= kiln_scratch; }

static int kiln_open_context(struct kiln_call* call) {
  void* handle = NULL;
  unsigned long long id = 0;
  int device = 0, major = 0, minor = 0;
  struct kiln_context found;
  if (cuCtxGetCurrent(&handle) != 0 || handle == NULL) {
    KILN_CUDA(cuInit(0));
    KILN_CUDA(cuDeviceGet(&device, 0));
    int mode = KILN_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    const int retained = cuDevicePrimaryCtxRetain(&handle, device);
    cuThreadExchangeStreamCaptureMode(&mode);
    KILN_CUDA(retained);
    KILN_CUDA(cuCtxSetCurrent(handle));
  }
  KILN_CUDA(cuCtxGetId(handle, &id));
  call->context = __atomic_load_n(&kiln_contexts, __ATOMIC_ACQUIRE);
  while (call->context != NULL && call->context->id != id) call->context = call->context->next;
  if (call->context != NULL) return 0;

  memset(&found, 0, sizeof found);
  KILN_CUDA(cuCtxGetDevice(&device));
  KILN_CUDA(cuDeviceGetAttribute(&major, 75, device));
  KILN_CUDA(cuDeviceGetAttribute(&minor, 76, device));
  KILN_CUDA(cuDeviceGetAttribute(&found.sm_count, 16, device));
  KILN_CUDA(cuDeviceGetAttribute(&found.shared_per_block, 97, device));
  found.id = id;
  found.version = 10 * major + minor;
  call->context = (struct kiln_context*)malloc(sizeof found);
  if (call->context == NULL) return kiln_no_memory;
  *call->context = found;
  KILN_PREPEND(&kiln_contexts, call->context)
  return 0;
}

KILN_API void kiln_split(struct kiln_call* call, const struct kiln_work* work, int64_t asked) {
  kiln_plan_split(work, call->sm_count, asked, call->split);
}

/* Works out each extent and the workspace from the dims and scalars. */
KILN_API int kiln_measure(struct kiln_call* call) {
  if (call->context == NULL) KILN_TRY(kiln_open_context(call));
  call->sm_count = call->context->sm_count;
  call->workspace_bytes = 0;
  KILN_TRY(call->kernel->find_shapes(call));
  for (int role = kiln_zeroed; role >= kiln_scratch; --role) {
    for (int index = 0; index < call->kernel->argument_count && !call->empty_grid; ++index) {
      const struct kiln_declared* declared = &call->kernel->declared[index];
      if ((int)declared->role == role) kiln_lay_out(call->arg[index], declared->rank, declared->bits, &call->workspace_bytes);
    }
    if (role == kiln_zeroed) call->zeroed_bytes = call->workspace_bytes;
  }
  return call->workspace_bytes == KILN_UNDEFINED ? kiln_bad_size : 0;
}

KILN_API int kiln_take_tensor(struct kiln_call* call, int index, const void* data, const int64_t* strides) {
  const struct kiln_declared* declared = &call->kernel->declared[index];
  const int rank = declared->rank, bits = declared->bits;
  int64_t *t = call->arg[index], used = 0, first = 0, end = 0;
  kiln_lay_out(t, rank, bits, &used);
  if (used == KILN_UNDEFINED) return kiln_bad_size;
  t[0] = (int64_t)(intptr_t)data;
  for (int axis = 0; strides != NULL && axis < rank; ++axis) t[1 + rank + axis] = strides[axis];
  if (kiln_is_empty(t, rank)) return 0;
  if (data == NULL || t[0] % ((bits + 7) / 8) != 0 || !kiln_span(t, rank, bits, &first, &end)) {
    return kiln_fault(index, kiln_bad_value);
  }
  return declared->role != kiln_input && kiln_overlaps_itself(t, rank) ? kiln_fault(index, kiln_bad_overlap) : 0;
}

/* The size and place of the workspace, and any overlap. */
static int kiln_check_memory(struct kiln_call* call, const void* workspace, size_t workspace_bytes) {
  const int64_t scratch[3] = {(int64_t)(intptr_t)workspace, workspace != NULL ? call->workspace_bytes : 0, 1};
  if (scratch[1] > 0 && (workspace_bytes < (size_t)scratch[1] || scratch[0] % 256 != 0)) return kiln_bad_workspace;
  for (int one = 0; one < call->kernel->argument_count; ++one) {
    const struct kiln_declared* a = &call->kernel->declared[one];
    if (!kiln_is_passed_tensor(call, one)) continue;
    if (kiln_overlap(call->arg[one], a->rank, a->bits, scratch, 1, 8)) return kiln_fault(one, kiln_bad_overlap);
    for (int other = 0; other < call->kernel->argument_count && a->role != kiln_input; ++other) {
      const struct kiln_declared* b = &call->kernel->declared[other];
      if (other != one && kiln_is_passed_tensor(call, other) &&
          kiln_overlap(call->arg[one], a->rank, a->bits, call->arg[other], b->rank, b->bits)) {
        return kiln_fault(one, kiln_bad_overlap);
      }
    }
  }
  return 0;
}

static const void* kiln_image_of(const struct kiln_variant* variant, const struct kiln_context* context) {
  const enum kiln_image image = kiln_image_for(variant->version, variant->suffix, context->version);
  if (image == kiln_no_image) return NULL;
  return image == kiln_cubin_image && variant->cubin != NULL ? variant->cubin : variant->ptx;
}

static int kiln_suits(const struct kiln_call* call, const struct kiln_variant* variant) {
  for (int index = 0; index < call->kernel->argument_count; ++index) {
    const struct kiln_declared* declared = &call->kernel->declared[index];
    const struct kiln_facts* facts = &variant->facts[index];
    if ((kiln_is_passed_tensor(call, index) || kiln_is_workspace(call, index)) &&
        kiln_fit_of(call->arg[index], declared->rank, declared->bits, facts->unit_axis, facts->alignment,
                    facts->whole_rows, facts->long_axis) != kiln_fits) {
      return kiln_fault(index, kiln_bad_layout);
    }
  }
  return call->wide && !variant->wide ? kiln_too_large : 0;
}

/* The first variant of a target that suits the call is its fastest. If the GPU lacks the shared memory for that one,
 * the next target is tried, and never a slower variant. */
static int kiln_choose_variant(struct kiln_call* call) {
  const struct kiln_variant* too_large = NULL;
  int status = kiln_no_target;
  for (int index = 0; index < call->kernel->variant_count; ++index) {
    const struct kiln_variant* variant = call->variant = &call->kernel->variants[index];
    if (kiln_image_of(variant, call->context) == NULL || (variant->split && !call->splits)) continue;
    if (too_large != NULL && too_large->version == variant->version && too_large->suffix == variant->suffix) continue;
    status = kiln_suits(call, variant);
    if (status == 0 && variant->shared_bytes <= call->context->shared_per_block) return 0;
    if (status == 0) too_large = variant;
  }
  return too_large != NULL ? kiln_no_shared_memory : status;
}

static struct kiln_config kiln_config_of(const struct kiln_variant* variant, int64_t blocks, struct CUstream_st* stream) {
  const struct kiln_config config = {
      {(unsigned)blocks, 1, 1}, {(unsigned)variant->threads, 1, 1}, (unsigned)variant->shared_bytes, stream, NULL, 0};
  return config;
}

static int kiln_load_variant(struct kiln_call* call) {
  const struct kiln_variant* variant = call->variant;
  struct kiln_loaded* loaded = __atomic_load_n(variant->loaded, __ATOMIC_ACQUIRE);
  void *module = NULL, *function = NULL;
  int count = 0;
  while (loaded != NULL && loaded->context != call->context->id) loaded = loaded->next;
  if ((call->loaded = loaded) != NULL) return 0;
  KILN_CUDA(cuModuleLoadData(&module, kiln_image_of(variant, call->context)));
  KILN_CUDA(cuModuleGetFunction(&function, module, variant->entry));
  KILN_CUDA(cuFuncSetAttribute(function, 8, variant->shared_bytes));
  if (variant->persistent && variant->cluster == 1) {
    KILN_CUDA(cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function, variant->threads, (size_t)variant->shared_bytes));
    count *= call->context->sm_count;
  } else if (variant->persistent) {
    struct kiln_attribute cluster = {4, 0, {(unsigned)variant->cluster, 1, 1}};
    struct kiln_config config = kiln_config_of(variant, call->sm_count * variant->cluster, NULL);
    config.attributes = &cluster;
    config.attribute_count = 1;
    KILN_CUDA(cuOccupancyMaxActiveClusters(&count, function, &config));
    count *= variant->cluster;
  }
  if (variant->persistent && count == 0) return kiln_no_target;
  if ((call->loaded = loaded = (struct kiln_loaded*)calloc(1, sizeof *loaded)) == NULL) return kiln_no_memory;
  loaded->context = call->context->id;
  loaded->function = function;
  loaded->resident = count;
  KILN_PREPEND(variant->loaded, loaded)
  return 0;
}

static int kiln_load_zeros(struct kiln_call* call) {
  void* module = NULL;
  uint64_t address = 0;
  size_t bytes = 0;
  KILN_CUDA(cuModuleLoadData(&module, KILN_ZEROS_PTX));
  KILN_CUDA(cuModuleGetGlobal_v2(&address, &bytes, module, "zeros"));
  __atomic_store_n(&call->context->zeros, address, __ATOMIC_RELEASE);
  return 0;
}

/* Where a kernel that cannot print says why it stops. Unlike the GPU's memory, this outlives the context. */
static char kiln_last_words[KILN_LAST_WORDS_BYTES] __attribute__((aligned(KILN_LAST_WORDS_BYTES)));

__attribute__((destructor)) static void kiln_print_last_words(void) {
  if (kiln_last_words[0] != 0) fprintf(stderr, "kiln: a kernel stopped at %s\n", kiln_last_words);
}

KILN_API int kiln_find_last_words(struct kiln_call* call, uint64_t* address) {
  *address = __atomic_load_n(&call->context->last_words, __ATOMIC_ACQUIRE);
  if (*address != 0) return 0;
  const int pinned = cuMemHostRegister_v2(kiln_last_words, sizeof kiln_last_words, 3);
  KILN_CUDA(pinned == 712 /* already */ ? 0 : pinned);
  KILN_CUDA(cuMemHostGetDevicePointer_v2(address, kiln_last_words, 0));
  __atomic_store_n(&call->context->last_words, *address, __ATOMIC_RELEASE);
  return 0;
}

/* The address of some zeros, which stand in for an empty tensor. */
static int kiln_find_zeros(struct kiln_call* call, int64_t* address) {
  if (__atomic_load_n(&call->context->zeros, __ATOMIC_ACQUIRE) == 0) KILN_TRY(kiln_load_zeros(call));
  *address = (int64_t)__atomic_load_n(&call->context->zeros, __ATOMIC_ACQUIRE);
  return 0;
}

KILN_API int kiln_encode(struct kiln_call* call, struct kiln_map* map, int64_t base, int type, int rank, uint64_t* extents,
                       uint64_t* strides, const uint32_t* box, int swizzle, int promotion) {
  static const uint32_t steps[5] = {1, 1, 1, 1, 1};
  if (kiln_settle_map(rank, extents, strides)) KILN_TRY(kiln_find_zeros(call, &base));
  return -cuTensorMapEncodeTiled(map, type, (uint32_t)rank, (void*)(intptr_t)base, extents, strides, box, steps, 0,
                                 swizzle, promotion, 0);
}

KILN_API int kiln_start(struct kiln_call* call, int64_t wanted, void** parameters) {
  const struct kiln_variant* variant = call->variant;
  struct kiln_attribute early = {6, 0, {1}};
  struct kiln_config config;
  if (kiln_too_many_blocks(wanted, variant->persistent, variant->cluster)) return kiln_too_large;
  if (wanted <= 0) return 0;
  config = kiln_config_of(variant, kiln_blocks_to_start(wanted, call->loaded->resident, variant->cluster), call->stream);
  /* An early start is only defined after another kernel. */
  if (variant->dependent_launch && call->context->version >= 90 && !call->follows_allocation && call->zeroed_bytes == 0) {
    config.attributes = &early;
    config.attribute_count = 1;
  }
  return -cuLaunchKernelEx(&config, call->loaded->function, parameters, NULL);
}

static int kiln_launch(void* checked, uint64_t workspace) {
  struct kiln_call* call = (struct kiln_call*)checked;
  const struct kiln_variant* variant = call->variant;
  KILN_TRY(kiln_load_variant(call));
  for (int index = 0; index < call->kernel->argument_count; ++index) {
    const int rank = call->kernel->declared[index].rank;
    if (!kiln_is_passed_tensor(call, index) && !kiln_is_workspace(call, index)) continue;
    if (kiln_is_workspace(call, index)) call->arg[index][0] += (int64_t)workspace;
    if (kiln_is_empty(call->arg[index], rank)) KILN_TRY(kiln_find_zeros(call, &call->arg[index][0]));
    kiln_settle_strides(call->arg[index], rank, variant->facts[index].unit_axis);
  }
  if (call->zeroed_bytes > 0) KILN_CUDA(cuMemsetD8Async(workspace, 0, (size_t)call->zeroed_bytes, call->stream));
  return variant->run(call);
}

/* Gives `launch` the caller's workspace, or one from the stream's allocator. */
static int kiln_with_workspace(struct kiln_call* call, void* given, int (*launch)(void*, uint64_t), void* what) {
  uint64_t workspace = (uint64_t)(uintptr_t)given;
  int mode = KILN_RELAXED, status = 0;
  call->follows_allocation = call->workspace_bytes > 0 && workspace == 0;
  cuThreadExchangeStreamCaptureMode(&mode);
  if (call->follows_allocation) status = -cuMemAllocAsync(&workspace, (size_t)call->workspace_bytes, call->stream);
  if (status == 0) status = launch(what, workspace);
  if (call->follows_allocation && workspace != 0) cuMemFreeAsync(workspace, call->stream);
  cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}

KILN_API int kiln_run(struct kiln_call* call, void* workspace, size_t workspace_bytes, struct CUstream_st* stream) {
  KILN_TRY(kiln_check_memory(call, workspace, workspace_bytes));
  if (call->empty_grid) return 0;
  KILN_TRY(kiln_choose_variant(call));
  call->stream = stream;
  return kiln_with_workspace(call, workspace, kiln_launch, call);
}

KILN_API const char* kiln_text_of(const struct kiln_kernel* kernel, int status) {
  const char* text = NULL;
  const int fault = status > 0 ? status - kiln_first_fault : -1;
  switch (status) {
    case 0: return "success";
    case kiln_bad_size: return "a size is negative or too large for its type, or an extent divides by zero";
    case kiln_no_target: return "the library holds no code that runs on this GPU; emit it again with the GPU's target";
    case kiln_bad_workspace: return "the workspace is too small or not aligned to 256 bytes";
    case kiln_too_large: return "the sizes are too large for the kernel's grid or its 32-bit indices";
    case kiln_no_memory: return "the host is out of memory";
    case kiln_no_shared_memory:
      return "the code for these arguments needs more shared memory than this GPU has; add the GPU's target";
    case kiln_no_plan: return "a size is above its limit in the header, or the operator refuses these sizes";
    default: break;
  }
  if (fault >= 0 && fault < kiln_faults * kernel->argument_count) {
    return kernel->declared[fault / kiln_faults].faults[fault % kiln_faults];
  }
  return status < 0 && status > INT32_MIN && cuGetErrorString(-status, &text) == 0 ? text : "unknown status";
}
