#include "dialects/tile/schedule_ops.h"

#include <mlir/IR/Builders.h>

#define GET_OP_CLASSES
#include "dialects/tile/schedule_ops.cpp.inc"

void kiln::tile::TileDialect::add_schedule_ops() {
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/schedule_ops.cpp.inc"
      >();
}
