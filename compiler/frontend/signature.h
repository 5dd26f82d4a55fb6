// What a kernel asks of its caller, read from its IR. Dims and arguments are numbered in the order of their ops.
#pragma once

#include <optional>
#include <string_view>

#include "dialects/tile/ops.h"
#include "runtime/launch/signature.h"

namespace kiln::compiler {

/// Throws `Error` for an extent or grid that the host cannot compute, and for a dim that no argument's shape
/// determines. Neither happens to the IR of a `Kernel`.
runtime::Signature signature_of(tile::KernelOp kernel);

/// How the host computes an integer or boolean from dims, scalar arguments, `sm_count` and constants, if it can. The
/// result is the value with its sign extended, or 0 or 1 for an `i1`.
std::optional<runtime::Expr> host_expression(mlir::Value value);

/// The error for an extent of `whose` that has no `host_expression`.
Error unknown_extent(const SourceLine& where, std::string_view whose, std::size_t axis);

}  // namespace kiln::compiler
