// The tile dialect, its types and attributes, and how they map to the language's element types.
#pragma once

#include <kiln/dtype.h>
#include <kiln/schedule.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/Operation.h>

#include "dialects/layout/fragment.h"

#include "dialects/tile/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/attributes.h.inc"
// It names the attributes.
#include "dialects/tile/dialect.h.inc"

namespace kiln::tile {

/// The version of the stored form of a kernel that this Kiln writes.
inline constexpr int format_version = 1;
inline constexpr auto chunks_attribute = TileDialect::ChunksAttrHelper::getNameStr();
inline constexpr auto stages_attribute = TileDialect::StagesAttrHelper::getNameStr();

/// The element type of a tile or tensor of `type`, with its sign.
mlir::Type element_type(mlir::MLIRContext* context, DType type);
/// The type of an SSA value of `type`, without a sign.
mlir::Type scalar_type(mlir::MLIRContext* context, DType type);
mlir::Type without_sign(mlir::Type element);

bool is_element(mlir::Type type);
bool is_scalar(mlir::Type type);

/// The language's name for an element or scalar type, or for the elements of a tile or tensor type.
DType dtype_of(mlir::Type type);
/// The element type and the rank of a tile or tensor type.
mlir::Type element_of(mlir::Type memory);
int rank_of(mlir::Type memory);

/// The constant of scalar `type` whose code is `bits`, and back.
mlir::TypedAttr constant_from_bits(mlir::Type type, std::uint64_t bits);
std::uint64_t bits_of_constant(mlir::Attribute constant);

}  // namespace kiln::tile
