/* The operators for C and for other languages' bindings. Errors are reported as in <kiln/c_api.h>. */
#pragma once

#include <kiln/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Flags of an operand. */
enum { KILN_LIST = 1, KILN_READ_ONLY = 2 };

/* One tensor, or with `KILN_LIST` any number, under the name of the operator's parameter. */
typedef struct kiln_operand {
  const char* name;
  const kiln_tensor* tensors;
  size_t count;
  unsigned flags;
} kiln_operand;

/* Loads the hook that a `.cpp` offers by KILN_EXPORT_HOOK(name), for the rest of the process. A call takes its `number`
 * as a keyword, such as "epilogue=1", and any tensors that it reads as an operand of that name. */
int kiln_operator_load_hook(const char* file, const char* name, const char* const* include_folders, size_t folder_count,
                            int* number);

/* How far a call goes: see `kiln::ops::Action`. */
enum { KILN_RUN, KILN_PREPARE, KILN_INSPECT, KILN_CHECK };

/* Zeros and null pointers give the defaults. */
typedef struct kiln_call {
  const char* name; /* of the operator */
  const kiln_operand* operands;
  size_t operand_count;
  const char* keywords; /* such as "alpha=0.5 tf32=true" */
  const char* params;   /* overrides the operator's choices, such as "block_n=128 stages=4" */
  const char* device;   /* "gpu", "emulator" or "reference"; by default the tensors decide */
  const char* arch;
  const char* configuration; /* the name of an entry of the catalogue */
  void* stream;
  void* workspace;
  size_t workspace_bytes;
  int sm_count; /* for the emulator and the reference */
  int action;
} kiln_call;

/* If `plan` is not null it receives a JSON object with "params", "shape", "workspace_bytes" and "kernels". Such text
 * lasts until this thread's next call of a function of this header. */
int kiln_operator_call(const kiln_call* call, const char** plan);

/* Gives a JSON array of the catalogue's entries for the call's device: those of its operator, or all if it names none.
 * Each has "name", "operator", "operands", "keywords" and "params". If the call has operands, each also has "why_not",
 * which is empty if it supports them. */
int kiln_operator_catalogue(const kiln_call* call, const char** entries);

/* Runs `kiln::ops::tune` on the call, with `count` candidates in the form of `params`. It stores the winner unless
 * `store` is 0, and gives a JSON object with "params", "microseconds" and "trials". */
int kiln_operator_tune(const kiln_call* call, const char* const* candidates, size_t count, int store,
                       const char** result);

/* Files of packed weights. A check of "pack_weights" without "out" gives the "format" and "packed_bytes" in its plan.
 */
int kiln_packed_save(const char* file, const char* format, const kiln_tensor* bytes, void* stream);
int kiln_packed_describe(const char* file, const char** format, int64_t* byte_count);
int kiln_packed_load(const char* file, const kiln_tensor* bytes, void* stream);

#ifdef __cplusplus
}
#endif
