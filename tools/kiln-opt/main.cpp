// Runs single passes on IR, for tests and debugging.
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "dialects/tile/ops.h"

int main(int argc, char** argv) {
  mlir::DialectRegistry registry;
  registry.insert<kiln::tile::TileDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Kiln's passes, one at a time\n", registry));
}
