#include "dialects/simt/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "dialects/tile/types.h"

#include "dialects/simt/dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/simt/types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/simt/ops.cpp.inc"

namespace kiln::simt {

void SimtDialect::initialize() {
  addTypes<VariableType, OpaqueType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/simt/ops.cpp.inc"
      >();
}

void CallOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  if (getPure()) return;
  effects.emplace_back(mlir::MemoryEffects::Read::get());
  if (!getReadOnly()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

std::string spelling(mlir::Type type) {
  if (auto opaque = mlir::dyn_cast<OpaqueType>(type)) return opaque.getSpelling().str();
  if (auto variable = mlir::dyn_cast<VariableType>(type)) return spelling(variable.getContent());
  if (auto vector = mlir::dyn_cast<mlir::VectorType>(type)) {
    return "Vec<" + spelling(vector.getElementType()) + ", " + std::to_string(vector.getNumElements()) + ">";
  }
  return type.isInteger(1) ? "bool" : std::string(dtype_name(tile::dtype_of(type)));
}

}  // namespace kiln::simt
