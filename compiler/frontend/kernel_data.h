// What a Kernel holds. This header needs no MLIR.
#pragma once

#include <kiln/kernel.h>

#include <string>

#include "runtime/launch/signature.h"

namespace kiln {

struct detail::KernelData {
  std::string mlir;
  runtime::Signature signature;

  static const KernelData& of(const Kernel& kernel) { return *kernel.data_; }
  static Kernel wrap(KernelData data) { return Kernel(std::make_shared<const KernelData>(std::move(data))); }
};

namespace compiler {

/// Lives as long as any copy of `kernel`.
inline const runtime::Signature& signature_of(const Kernel& kernel) { return detail::KernelData::of(kernel).signature; }

}  // namespace compiler

}  // namespace kiln
