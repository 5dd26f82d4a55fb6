#include "dialects/tile/ops.h"

#include <mlir/IR/Builders.h>

#define GET_OP_CLASSES
#include "dialects/tile/ops.cpp.inc"

void kiln::tile::TileDialect::add_program_ops() {
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/ops.cpp.inc"
      >();
}
