// The simt dialect. ops.td has the ops' meaning.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "dialects/simt/dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/simt/types.h.inc"
#define GET_OP_CLASSES
#include "dialects/simt/ops.h.inc"

namespace kiln::simt {

inline constexpr llvm::StringLiteral unroll_attribute = "simt.unroll";
/// On an `scf.for` whose index might overflow after the last trip.
inline constexpr llvm::StringLiteral saturating_attribute = "simt.saturating";

/// The type in CUDA C++. An integer without a sign is spelled as signed.
std::string spelling(mlir::Type type);

}  // namespace kiln::simt
