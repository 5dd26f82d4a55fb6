/* Kiln for C and for other languages' bindings.
 *
 * A function that returns `int` gives 0 on success. Otherwise `kiln_last_error()` says what went wrong. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* DLPack's `DLTensor`, field for field, so a pointer to one may be passed instead. */
typedef struct kiln_tensor {
  void* data;
  struct {
    int32_t device_type; /* 1 for the host, 2 for a GPU */
    int32_t device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code, bits;
    uint16_t lanes;
  } dtype;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null for row-major */
  uint64_t byte_offset;
} kiln_tensor;

enum { KILN_TENSOR, KILN_READ_ONLY_TENSOR, KILN_SIGNED, KILN_UNSIGNED, KILN_REAL };

/* `kind` says which other field counts. */
typedef struct kiln_argument {
  int32_t kind;
  const kiln_tensor* tensor;
  int64_t integer;
  double real;
} kiln_argument;

/* Flags for compiling. */
enum { KILN_PRECISE = 1, KILN_LINE_INFO = 2 };

typedef struct kiln_kernel kiln_kernel;
typedef struct kiln_function kiln_function;

const char* kiln_version(void);
/* The message of this thread's last failure. It lasts until the next. */
const char* kiln_last_error(void);
/* 1 or 0. */
int kiln_has_gpu(void);
/* Names a folder of Python packages in which to look for NVIDIA's NVRTC wheel. */
int kiln_add_packages_folder(const char* folder);

/* Traces the kernel `name` of a .cpp or .mlir file, or its only one if `name` is null. The `count` parameters are given
 * as text. */
int kiln_kernel_load(const char* file, const char* name, size_t count, const char* const* names,
                     const char* const* values, kiln_kernel** kernel);
/* The same, with folders in which a .cpp finds its headers. */
int kiln_kernel_load_with_includes(const char* file, const char* name, size_t count, const char* const* names,
                                   const char* const* values, size_t folder_count, const char* const* folders,
                                   kiln_kernel** kernel);
/* Sets the words of the `Schedule` with which it is compiled from here on. */
int kiln_kernel_set_schedule(kiln_kernel* kernel, const char* words);
void kiln_kernel_free(kiln_kernel* kernel);
/* Gives the kernel's "name", "signature", "arguments" (a name on each line) or "mlir", or compiles it for `arch` (null
 * for the best device's) and gives its "cuda", "ptx", "cubin", "log" or "report". The bytes end in an extra zero, and
 * last until this thread's next call of this function. */
int kiln_kernel_emit(const kiln_kernel* kernel, const char* what, const char* arch, unsigned flags, const char** bytes,
                     size_t* size);

/* `device` is "gpu", "emulator", "reference" or "best". `arch` may be null for the device's own, and `gpu_index` -1 for
 * the GPU of the current context. The function does not need the kernel afterwards. */
int kiln_function_create(const kiln_kernel* kernel, const char* device, const char* arch, int gpu_index, unsigned flags,
                         kiln_function** function);
void kiln_function_free(kiln_function* function);
int kiln_function_workspace_bytes(const kiln_function* function, const kiln_argument* arguments, size_t count,
                                  size_t* bytes);
/* `stream` is a `CUstream`. With a null `workspace`, Kiln allocates one in the stream's order if it needs one. */
int kiln_function_launch(const kiln_function* function, const kiln_argument* arguments, size_t count, void* stream,
                         void* workspace, size_t workspace_bytes);

#ifdef __cplusplus
}
#endif
