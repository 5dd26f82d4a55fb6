// The CUDA driver, loaded on demand. What Kiln uses of it is declared here, so that building needs no CUDA toolkit.
#pragma once

#include <kiln/view.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::runtime::cuda {

using Result = int;
using Address = std::uint64_t;  // CUdeviceptr
using Handle = void*;           // a context, module, function, pool, graph, event or user object

constexpr Result out_of_memory = 2, unsupported_ptx_version = 222;

/// `CUdevice_attribute`.
enum class Attribute : std::int32_t {
  sm_count = 16,
  major = 75,
  minor = 76,
  shared_per_block = 97,
  memory_pools = 115
};

/// `CUlaunchAttribute`.
struct alignas(8) LaunchAttribute {
  static constexpr int cluster_dimension = 4, dependent_launch = 6;

  int id = 0, padding = 0;
  std::array<unsigned, 16> value{};
};

/// `CUlaunchConfig`.
struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// `CUmemPoolProps`, for ordinary memory on one GPU.
struct alignas(8) PoolProperties {
  int allocation_type = 1, handle_types = 0, location_type = 1, gpu = 0;
  std::array<std::uint64_t, 9> rest{};
};

// Each entry: the member, the symbol that cuda.h's name stands for in CUDA 12.0, and the parameters.
// clang-format off
#define KILN_DRIVER_FUNCTIONS(X) \
  X(init, cuInit, (unsigned flags)) \
  X(error_name, cuGetErrorName, (Result result, const char** name)) \
  X(error_text, cuGetErrorString, (Result result, const char** text)) \
  X(device_count, cuDeviceGetCount, (int* count)) \
  X(device, cuDeviceGet, (int* device, int index)) \
  X(device_name, cuDeviceGetName, (char* name, int size, int device)) \
  X(device_attribute, cuDeviceGetAttribute, (int* value, Attribute attribute, int device)) \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, (Handle* context, int device)) \
  X(current_context, cuCtxGetCurrent, (Handle* context)) \
  X(set_context, cuCtxSetCurrent, (Handle context)) \
  X(push_context, cuCtxPushCurrent_v2, (Handle context)) \
  X(pop_context, cuCtxPopCurrent_v2, (Handle* context)) \
  X(context_id, cuCtxGetId, (Handle context, unsigned long long* id)) \
  X(context_device, cuCtxGetDevice, (int* device)) \
  X(synchronize_context, cuCtxSynchronize, ()) \
  X(load_module, cuModuleLoadDataEx, (Handle* module, const void* image, unsigned count, int* options, void** values)) \
  X(module_function, cuModuleGetFunction, (Handle* function, Handle module, const char* name)) \
  X(module_global, cuModuleGetGlobal_v2, (Address* address, std::size_t* bytes, Handle module, const char* name)) \
  X(set_function_attribute, cuFuncSetAttribute, (Handle function, int attribute, int value)) \
  X(blocks_per_sm, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
    (int* blocks, Handle function, int threads, std::size_t shared_bytes)) \
  X(active_clusters, cuOccupancyMaxActiveClusters, (int* clusters, Handle function, const LaunchConfig* config)) \
  X(launch, cuLaunchKernelEx, (const LaunchConfig* config, Handle function, void** parameters, void** extra)) \
  X(encode_tensor_map, cuTensorMapEncodeTiled, \
    (void* map, int type, std::uint32_t rank, void* base, const std::uint64_t* extents, const std::uint64_t* strides, \
     const std::uint32_t* box, const std::uint32_t* steps, int interleave, int swizzle, int promotion, int fill)) \
  X(allocate, cuMemAlloc_v2, (Address* address, std::size_t bytes)) \
  X(free, cuMemFree_v2, (Address address)) \
  X(pin, cuMemHostRegister_v2, (void* memory, std::size_t bytes, unsigned flags)) \
  X(pinned_address, cuMemHostGetDevicePointer_v2, (Address* address, void* memory, unsigned flags)) \
  X(create_pool, cuMemPoolCreate, (Handle* pool, const PoolProperties* properties)) \
  X(set_pool_attribute, cuMemPoolSetAttribute, (Handle pool, int attribute, void* value)) \
  X(allocate_async, cuMemAllocFromPoolAsync, (Address* address, std::size_t bytes, Handle pool, Stream stream)) \
  X(free_async, cuMemFreeAsync, (Address address, Stream stream)) \
  X(set_bytes, cuMemsetD8Async, (Address address, unsigned char value, std::size_t bytes, Stream stream)) \
  X(copy_to_gpu, cuMemcpyHtoDAsync_v2, (Address to, const void* from, std::size_t bytes, Stream stream)) \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, (void* to, Address from, std::size_t bytes, Stream stream)) \
  X(create_stream, cuStreamCreate, (Stream* stream, unsigned flags)) \
  X(destroy_stream, cuStreamDestroy_v2, (Stream stream)) \
  X(synchronize_stream, cuStreamSynchronize, (Stream stream)) \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int* mode)) \
  X(capture_info, cuStreamGetCaptureInfo_v2, \
    (Stream stream, int* status, std::uint64_t* id, Handle* graph, const Handle** nodes, std::size_t* count)) \
  X(begin_capture, cuStreamBeginCapture_v2, (Stream stream, int mode)) \
  X(end_capture, cuStreamEndCapture, (Stream stream, Handle* graph)) \
  X(instantiate_graph, cuGraphInstantiateWithFlags, (Handle* executable, Handle graph, unsigned long long flags)) \
  X(launch_graph, cuGraphLaunch, (Handle executable, Stream stream)) \
  X(destroy_executable, cuGraphExecDestroy, (Handle executable)) \
  X(destroy_graph, cuGraphDestroy, (Handle graph)) \
  X(create_user_object, cuUserObjectCreate, \
    (Handle* object, void* data, void (*destroy)(void*), unsigned references, unsigned flags)) \
  X(retain_user_object, cuGraphRetainUserObject, (Handle graph, Handle object, unsigned references, unsigned flags)) \
  X(create_event, cuEventCreate, (Handle* event, unsigned flags)) \
  X(destroy_event, cuEventDestroy_v2, (Handle event)) \
  X(record_event, cuEventRecord, (Handle event, Stream stream)) \
  X(elapsed_time, cuEventElapsedTime, (float* milliseconds, Handle start, Handle end))
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators
#define KILN_DECLARE(member, symbol, parameters) Result(*member) parameters = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// The newest CUDA that the driver can run, such as 1204 for 12.4, or 0 if there is no driver. It starts nothing.
int driver_version();

/// The initialised driver. Throws an `Error` that says what is missing.
const Driver& driver();

/// Throws an `Error` that reads "CUDA could not `action`: ...".
[[noreturn]] void fail(Result result, std::string_view action, const std::string& help = {});
inline void check(Result result, std::string_view action) {
  if (result != 0) fail(result, action);
}

/// While this lives, the thread may load code and allocate without breaking a stream capture, its own or another's.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&mode_); }

 private:
  Result (*exchange_)(int*) = driver().exchange_capture_mode;
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

}  // namespace kiln::runtime::cuda
