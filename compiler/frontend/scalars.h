// The rules by which literals get a type, two types meet, and one converts to another.
#pragma once

#include <optional>

#include "compiler/frontend/trace.h"

namespace kiln::frontend {

bool is_literal(const Value& value);
/// The value of an integer literal or constant.
std::optional<std::int64_t> known_integer(Trace& trace, const Value& value);
/// The type in which arithmetic on `type` is done.
constexpr DType arithmetic_type(DType type) { return is_float(type) && bit_width(type) <= 8 ? f32 : type; }
/// The type in which an operation on all of `values` is done. Refuses signed with unsigned of one width.
DType common_type(Trace& trace, llvm::ArrayRef<Value> values);

mlir::Value constant(Trace& trace, DType type, std::uint64_t bits);
mlir::Value convert(Trace& trace, Scalar scalar, DType type);

/// `value` in its own type.
Scalar scalar_of(Trace& trace, const Value& value);
/// `value` as an operand of `type`. Refuses a literal that does not fit.
mlir::Value operand_as(Trace& trace, const Value& value, DType type);
/// `value` converted for an assignment. Refuses only an integer literal that an integer `type` cannot hold.
mlir::Value assigned_as(Trace& trace, const Value& value, DType type);

/// `i32`, or `i64` for a type that does not fit it.
constexpr DType index_type(DType type) { return bit_width(type) == 64 || type == u32 ? i64 : i32; }
/// An integer as an `i32` or `i64`. `what` names it in the message for another type.
mlir::Value index_of(Trace& trace, const Value& value, const char* what);
llvm::SmallVector<mlir::Value> indices_of(Trace& trace, const Operands& values, const char* what);

/// Refuses a `DType` that is none of the enumerators.
void check_type(Trace& trace, DType type);

}  // namespace kiln::frontend
