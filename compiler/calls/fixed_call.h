// An operator's call in which all is known but the tensors' addresses and a few sizes, and its export to C.
#pragma once

#include <kiln/ops/by_name.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/jit/library.h"

namespace kiln::ops {

struct FixedCall {
  struct Size {
    std::string name;
    std::optional<std::int64_t> limit;
  };
  /// Its expressions are of constants, and of the sizes as dims.
  struct Tensor {
    std::string name;
    DType type = f32;
    std::vector<runtime::Expr> extents, strides;
    bool is_written = false;
    int memory = 0;  // the number of the first tensor at its address
  };

  /// What stands for the tensor with that number in `arguments`.
  static TensorView placeholder(int number);
  /// With views at addresses where there is no memory.
  Arguments at(const std::vector<std::int64_t>& values, Memory memory) const;

  std::string name;  // of the operator
  std::vector<Size> sizes;
  std::vector<Tensor> tensors;
  Arguments arguments;
  Params params;
  /// The GPU's that the choices are made for. 0 means a usual card of each target.
  int sm_count = 0;
  /// For the header: what else the call holds, such as "epilogue=swiglu".
  std::vector<std::string> options;
};

/// The multiprocessors of an H100, an A100, an A10, an L40S or a T4, as suits `arch`.
int usual_sm_count(const std::string& arch);

/// Tabulates the operator's plans over the sizes, for each of the library's targets. Throws `Error`.
void export_operator(const FixedCall& call, jit::LibraryBuilder& library);

}  // namespace kiln::ops
