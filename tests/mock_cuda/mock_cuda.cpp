// The mock driver.
#include "mock_cuda.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's
// performance-no-int-to-ptr)

struct CUctx_st {
  int gpu = 0;
  unsigned long long id = 0;  // 0 once destroyed
};
struct CUfunc_st {
  std::string image;
  unsigned long long context = 0;
  unsigned shared_bytes = 48 << 10;
};
struct CUmod_st {
  CUfunc_st function;
  alignas(256) std::array<char, 256> zeros{};
};
struct CUuserObject_st {
  void* data;
  CUhostFn destroy;
};
struct CUgraph_st {
  cuuint64_t id = 0;
  float milliseconds = 0;
  std::vector<CUuserObject_st> objects;
};
struct CUgraphExec_st {
  float milliseconds;
};
struct CUstream_st {
  CUgraph capture = nullptr;
};
struct CUevent_st {
  float time = 0;
};

namespace {

constexpr std::array<int, 3> versions = {90, 86, 120}, shared_limits = {232448, 101376, 101376};
constexpr CUresult ok = CUDA_SUCCESS, invalid = CUDA_ERROR_INVALID_VALUE;

std::mutex mutex;
std::atomic<bool> initialised = false;
std::atomic<unsigned long long> last_id = 0;
std::atomic<int> captures = 0;
std::array<CUctx_st, 3> primaries;
std::list<CUctx_st> contexts;
std::list<CUmod_st> modules;
float now = 0;

thread_local std::array<CUcontext, 8> stack = {};
thread_local int depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUcontext current() { return stack.at(depth); }
CUresult needs_context() { return current() != nullptr && current()->id != 0 ? ok : CUDA_ERROR_INVALID_CONTEXT; }
CUresult unsafe_call() {
  return captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                                        : needs_context();
}
bool capturing(CUstream stream) { return stream != nullptr && stream->capture != nullptr; }
void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// Runs `action` unless `status` is a failure.
template <class Action>
CUresult unless(CUresult status, Action action) {
  if (status == ok) action();
  return status;
}

CUresult allocate(CUdeviceptr* address, size_t bytes, std::atomic<int>& count) {
  if (bytes == 0) return invalid;
  if (bytes > size_t{1} << 32) return CUDA_ERROR_OUT_OF_MEMORY;
  return unless(unsafe_call(), [&] {
    *address =
        reinterpret_cast<CUdeviceptr>(std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xAB, bytes));
    ++count;
  });
}

CUresult release(CUdeviceptr address, std::atomic<int>& count) {
  return unless(unsafe_call(), [&] {
    std::free(pointer(address));
    --count;
  });
}

bool runs_here(std::string_view image) {
  const int gpu = versions.at(current()->gpu);
  if (image.starts_with("\177ELF")) {
    const int target = static_cast<unsigned char>(image[image[8] >= 8 ? 49 : 48]);  // in e_flags, by the ABI's version
    return target / 10 == gpu / 10 && target <= gpu;
  }
  const std::size_t at = image.find(".target sm_");
  char* suffix = nullptr;
  const long target = at == std::string_view::npos ? 999 : std::strtol(image.data() + at + 11, &suffix, 10);
  return target <= gpu && (*suffix != 'a' || target == gpu);
}

}  // namespace

mock::State& mock::state() {
  static State instance;
  return instance;
}
using mock::state;

// cuda.h now names later versions of these two, but drivers keep the symbols.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return unless(ok, [&] { *milliseconds = end->time - start->time; });
}
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* graph, const CUgraphNode**, size_t*) {
  *status = capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (capturing(stream)) *id = (*graph = stream->capture)->id;
  return needs_context();
}

CUresult cuInit(unsigned) {
  return unless(ok, [] { initialised = true; });
}
CUresult cuDriverGetVersion(int* version) {
  return unless(ok, [&] { *version = state().version; });
}
CUresult cuGetErrorName(CUresult, const char** name) {
  return unless(ok, [&] { *name = "CUDA_ERROR_MOCK"; });
}
CUresult cuGetErrorString(CUresult result, const char** text) {
  return unless(ok, [&] { *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the mock refused"; });
}
CUresult cuDeviceGetCount(int* count) {
  return unless(ok, [&] { *count = versions.size(); });
}
CUresult cuDeviceGet(CUdevice* device, int index) {
  return unless(initialised ? ok : CUDA_ERROR_NOT_INITIALIZED, [&] { *device = index; });
}
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return unless(ok, [&] { std::snprintf(name, size, "Mock %d", versions.at(device)); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = versions.at(device) / 10; return ok;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = versions.at(device) % 10; return ok;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 6; return ok;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = shared_limits.at(device); return ok;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; return ok;
    default: return invalid;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::scoped_lock lock(mutex);
  *context = &primaries.at(device);
  if ((*context)->id == 0) **context = {device, ++last_id};
  return ok;
}
// A new context takes the address of a destroyed one, as the driver's may.
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  const std::scoped_lock lock(mutex);
  const auto dead = std::ranges::find(contexts, 0ULL, &CUctx_st::id);
  *context = dead != contexts.end() ? &*dead : &contexts.emplace_back();
  **context = {device, ++last_id};
  return cuCtxPushCurrent(*context);
}
CUresult cuCtxDestroy(CUcontext context) {
  context->id = 0;
  return current() == context ? cuCtxPopCurrent(&context) : ok;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return unless(initialised ? ok : CUDA_ERROR_NOT_INITIALIZED, [&] { *context = current(); });
}
CUresult cuCtxSetCurrent(CUcontext context) {
  return unless(ok, [&] { stack.at(depth) = context; });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return unless(ok, [&] { stack.at(++depth) = context; });
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return unless(depth > 0 ? ok : invalid, [&] { *context = stack.at(depth--); });
}
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return unless(context->id != 0 ? ok : CUDA_ERROR_CONTEXT_IS_DESTROYED, [&] { *id = context->id; });
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return unless(needs_context(), [&] { *device = current()->gpu; });
}
CUresult cuCtxSynchronize() {
  return unless(unsafe_call(), [] { ++state().waits; });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (const CUresult status = unsafe_call(); status != ok) return status;
  const auto* bytes = static_cast<const char*>(image);
  const std::string kept = bytes[0] == '\177' ? std::string(bytes, 64) : std::string(bytes);
  if (!runs_here(kept)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const std::scoped_lock lock(mutex);
  *module = &modules.emplace_back(CUmod_st{{kept, current()->id}});
  ++state().modules;
  return ok;
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void**) {
  const bool logs =
      count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
  return logs ? cuModuleLoadData(module, image) : invalid;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return unless(unsafe_call(), [&] { *function = &module->function; });
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t*, CUmodule module, const char* name) {
  if (module->function.image.find(std::string(name) + "[256]") == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  return unless(unsafe_call(), [&] { *address = reinterpret_cast<CUdeviceptr>(module->zeros.data()); });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > shared_limits.at(current()->gpu))
    return invalid;
  return unless(ok, [&] { function->shared_bytes = value; });
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int, size_t shared_bytes) {
  return unless(ok, [&] { *blocks = shared_bytes <= function->shared_bytes ? 2 : 0; });
}
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
  const bool sized = config->numAttrs == 1 && config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
                     config->attrs->value.clusterDim.z == 1 &&
                     config->gridDimX % config->attrs->value.clusterDim.x == 0;
  return unless(sized ? ok : invalid, [&] { *clusters = 5; });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void**) {
  if (needs_context() != ok || function->context != current()->id) return CUDA_ERROR_INVALID_HANDLE;
  if (config->gridDimX == 0 || config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ != 1 ||
      config->sharedMemBytes > function->shared_bytes) {
    return invalid;
  }
  const bool dependent = config->numAttrs == 1 &&
                         config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                         config->attrs->value.programmaticStreamSerializationAllowed == 1;
  const mock::Launch launch = {function->image,        current()->gpu,  config->gridDimX, config->blockDimX,
                               config->sharedMemBytes, config->hStream, dependent,        parameters};
  return unless(state().launch_result, [&] {
    ++state().launches;
    if (state().on_launch) state().on_launch(launch);
    if (state().milliseconds)
      (capturing(launch.stream) ? launch.stream->capture->milliseconds : now) += state().milliseconds(launch);
  });
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned rows,
                        unsigned layers, unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
  const CUlaunchConfig config = {x, y, z, threads, rows, layers, shared_bytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  const unsigned element = type == CU_TENSOR_MAP_DATA_TYPE_UINT8    ? 1
                           : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2
                           : type == CU_TENSOR_MAP_DATA_TYPE_UINT32 ? 4
                           : type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8
                                                                    : 0;
  const unsigned line = box[0] * element;
  bool legal = reinterpret_cast<std::uintptr_t>(map) % 64 == 0 && base != nullptr &&
               reinterpret_cast<std::uintptr_t>(base) % 16 == 0 && rank >= 1 && rank <= 5 && line > 0 &&
               line % 16 == 0 && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
               fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE &&
               (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || line <= 16U << swizzle);
  *map = {};
  auto* plain = reinterpret_cast<mock::Map*>(map);
  for (unsigned axis = 0; legal && axis < rank; ++axis) {
    legal = extents[axis] >= 1 && extents[axis] <= 1ULL << 32 && box[axis] >= 1 && box[axis] <= 256 &&
            steps[axis] == 1 && (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ULL << 40));
    plain->extents.at(axis) = extents[axis];
    plain->box.at(axis) = box[axis];
    if (axis > 0) plain->strides.at(axis - 1) = strides[axis - 1];
  }
  plain->base = base;
  plain->type = type;
  plain->rank = static_cast<int>(rank);
  plain->swizzle = swizzle;
  return unless(legal ? needs_context() : invalid, [] { ++state().maps; });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return allocate(address, bytes, state().allocations); }
CUresult cuMemFree(CUdeviceptr address) { return release(address, state().allocations); }
CUresult cuMemHostRegister(void*, size_t, unsigned) { return unsafe_call(); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned) {
  return unless(needs_context(), [&] { *address = reinterpret_cast<CUdeviceptr>(memory); });
}
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const bool plain =
      properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
      properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->location.id == current()->gpu &&
      std::ranges::all_of(properties->reserved, [](unsigned char byte) { return byte == 0; });
  return unless(plain ? unsafe_call() : invalid, [&] { *pool = reinterpret_cast<CUmemoryPool>(current()); });
}
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void*) {
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? ok : invalid;
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) {
  return allocate(address, bytes, state().stream_allocations);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream stream) {
  return cuMemAllocAsync(address, bytes, stream);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return release(address, state().stream_allocations); }
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream) {
  return unless(needs_context(), [&] { std::memset(pointer(address), value, bytes); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return unless(needs_context(), [&] { std::memcpy(pointer(to), from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return unless(needs_context(), [&] { std::memcpy(to, pointer(from), bytes); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyDtoHAsync(pointer(to), from, bytes, stream);
}
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return unless(needs_context(), [&] { *stream = new CUstream_st; });
}
CUresult cuStreamDestroy(CUstream stream) {
  return unless(ok, [&] { delete stream; });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return unless(capturing(stream) ? invalid : needs_context(), [] { ++state().waits; });
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return unless(ok, [&] { std::swap(*mode, capture_mode); });
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  ++captures;
  return unless(ok, [&] { stream->capture = new CUgraph_st{++last_id, 0, {}}; });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  --captures;
  return unless(ok, [&] { *graph = std::exchange(stream->capture, nullptr); });
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return unless(ok, [&] { *executable = new CUgraphExec_st{graph->milliseconds}; });
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  return unless(ok, [&] { now += executable->milliseconds; });
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return unless(ok, [&] { delete executable; });
}
CUresult cuGraphDestroy(CUgraph graph) {
  for (const CUuserObject_st& object : graph->objects) object.destroy(object.data);
  return unless(ok, [&] { delete graph; });
}
CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references, unsigned flags) {
  return unless(references == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC ? ok : invalid,
                [&] { *object = new CUuserObject_st{data, destroy}; });
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references, unsigned flags) {
  return unless(references == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE ? ok : invalid, [&] {
    graph->objects.push_back(*object);
    delete object;
  });
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return unless(needs_context(), [&] { *event = new CUevent_st; });
}
CUresult cuEventDestroy(CUevent event) {
  return unless(ok, [&] { delete event; });
}
CUresult cuEventRecord(CUevent event, CUstream) {
  return unless(ok, [&] { event->time = now; });
}

// NOLINTEND(readability-identifier-naming): the names are the driver's
// performance-no-int-to-ptr)
