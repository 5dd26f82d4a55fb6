// Whether an access to a fragment stays in the registers of the thread that makes it.
#pragma once

#include "compiler/analysis/indexing.h"

namespace kiln::compiler {

/// Whether only one copy of an iteration may run, since others would see its writes or repeat its effects.
bool runs_exclusively(tile::ParallelOp loop);

/// The access's tables, if they could keep it in registers: a write must reach every copy of its element.
std::optional<layout::Access> local_tables(tile::ParallelOp loop, const LoopIndexing& indexing,
                                           const ElementAccess& access);

/// The fragment's register for each of the loop's, if the access is local under `layout`.
std::optional<layout::NumberMap> local_registers(tile::ParallelOp loop, const layout::Fragment& layout,
                                                 const LoopIndexing& indexing, const ElementAccess& access);

/// The register in which every thread holds the element that a load outside `parallel` reads.
std::optional<int> common_register(tile::LoadOp load);

}  // namespace kiln::compiler
