// A tensor as `kilnc op` takes it.
#pragma once

#include <optional>
#include <string>

#include "compiler/calls/fixed_call.h"

namespace kiln::kilnc {

/// `[TYPE:][SHAPE:]FILE.npy`, `TYPE:SHAPE[@STRIDES]` or `OPERAND[:SHAPE]`, and then perhaps `.T`. Without a file, an
/// extent may be a size's name in capitals, or that plus a number.
struct TensorText {
  /// Adds the sizes that are new to `call`, in which it also looks for `OPERAND`. Throws `UsageError`.
  TensorText(const std::string& name, std::string text, ops::FixedCall& call);

  std::string file;
  bool transposed = false;
  /// What it says of a file.
  std::optional<DType> type;
  std::optional<Sizes> shape;
  /// What it is without one, already transposed.
  ops::FixedCall::Tensor tensor;
};

}  // namespace kiln::kilnc
