// Puts the scheduled program into words, for the comments of the printed source and for the report.
#pragma once

#include "dialects/tile/ops.h"
#include "runtime/launch/report.h"

namespace kiln::compiler {

struct Description {
  std::string kind, text;  // as `runtime::ScheduleStep` has them; both are empty for an op that needs no words
};
Description describe(mlir::Operation* op);

/// Adds the tiles and the schedule.
void describe_kernel(tile::KernelOp kernel, runtime::Report& report);

}  // namespace kiln::compiler
