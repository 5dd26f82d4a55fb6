// The prelude: the CUDA functions that printed kernels call. Their text is in cuda/, one file for each topic.
#pragma once

#include <kiln/dtype.h>

#include <span>
#include <string>
#include <string_view>

namespace kiln::compiler {

/// One tensor-core instruction.
struct MatrixCall {
  /// PTX up to the operands, such as "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" or
  /// "wgmma.mma_async.sp.sync.aligned.m64n256k32.f32.bf16.bf16".
  std::string spelling;
  bool warpgroup = false, sparse = false, a_in_registers = true;
  int m = 0, n = 0, k = 0;          // k counts dense elements
  DType a = f16, b = f16, d = f32;  // f32 operands mean tf32; d is f32, i32 or f64

  bool operator==(const MatrixCall&) const = default;
};

/// The prelude function that issues `call`, such as mma_m16n8k16_f16 or wgmma_m64n256k16_bf16. A wgmma has the same
/// name wherever its A is.
std::string function_name(const MatrixCall& call);

/// The text to put before `kernel_text`: the pieces that it uses, found by identifier, for that architecture version
/// (75, 80, 89, 90, 120...). It has no #include, and compiles under NVRTC, nvcc and the emulator.
std::string prelude_for(std::string_view kernel_text, std::span<const MatrixCall> calls, int version, bool precise);

/// Whether C++, CUDA, the C library or the prelude has taken `name`, so that a kernel must not declare it.
bool is_reserved_name(std::string_view name);

}  // namespace kiln::compiler
