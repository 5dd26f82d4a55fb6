// How many threads a block with roles has, how many such blocks share a multiprocessor, and who gets the registers.
#pragma once

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

struct Occupancy {
  int threads = 0, blocks = 1;
  int producer_registers = 0, consumer_registers = 0;  // both 0 where all keep what they start with
};

Occupancy plan_occupancy(tile::RolesOp roles, int shared_bytes);

}  // namespace kiln::compiler
