// The passes on the tile dialect. Each one's file opens with what it needs and what it guarantees.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

/// A pass refuses a program by emitting an error.
struct Pass {
  llvm::StringLiteral name, summary;
  void (*run)(tile::KernelOp);
};

/// In the order in which they run. A pass may appear more than once.
llvm::ArrayRef<Pass> tile_passes();

void simplify(tile::KernelOp kernel);
void widen_indices(tile::KernelOp kernel);
void guard_indices(tile::KernelOp kernel);
void hoist_declarations(tile::KernelOp kernel);
void split_reduction(tile::KernelOp kernel);
void choose_shapes(tile::KernelOp kernel);
void normalize(tile::KernelOp kernel);
void resolve_reshapes(tile::KernelOp kernel);
void resolve_views(tile::KernelOp kernel);
void resolve_slices(tile::KernelOp kernel);
void defer_factors(tile::KernelOp kernel);
void check_windows(tile::KernelOp kernel);
void recall_indices(tile::KernelOp kernel);
void stage_loads(tile::KernelOp kernel);
void find_windows(tile::KernelOp kernel);
void orient_shared(tile::KernelOp kernel);
void halve_operands(tile::KernelOp kernel);
void keep_operands(tile::KernelOp kernel);
void select_instructions(tile::KernelOp kernel);
void fold_clears(tile::KernelOp kernel);
void find_gathers(tile::KernelOp kernel);
void form_rings(tile::KernelOp kernel);
void prefetch(tile::KernelOp kernel);
void follow_edges(tile::KernelOp kernel);
void infer_layouts(tile::KernelOp kernel);
void defer_sums(tile::KernelOp kernel);
void convert_layouts(tile::KernelOp kernel);
void forward_operands(tile::KernelOp kernel);
void hoist_loads(tile::KernelOp kernel);
void widen_loads(tile::KernelOp kernel);
void fuse_products(tile::KernelOp kernel);
void stage_stores(tile::KernelOp kernel);
void reorient_shared(tile::KernelOp kernel);
void fill_schedule(tile::KernelOp kernel);
void fit_rings(tile::KernelOp kernel);
void widen_stores(tile::KernelOp kernel);
void place_blocks(tile::KernelOp kernel);
void split_roles(tile::KernelOp kernel);
void schedule_copies(tile::KernelOp kernel);
void hoist_rows(tile::KernelOp kernel);
void rotate_loops(tile::KernelOp kernel);
void sink_releases(tile::KernelOp kernel);
void check_rings(tile::KernelOp kernel);
void place_waits(tile::KernelOp kernel);
void fill_shadows(tile::KernelOp kernel);
void sink_scalars(tile::KernelOp kernel);
void allocate_shared(tile::KernelOp kernel);
void place_barriers(tile::KernelOp kernel);
void take_turns(tile::KernelOp kernel);
void find_remarks(tile::KernelOp kernel);
void unswitch_masks(tile::KernelOp kernel);
void expand_fetches(tile::KernelOp kernel);
void mark_edges(tile::KernelOp kernel);
void warm_cache(tile::KernelOp kernel);
void read_ahead(tile::KernelOp kernel);
void plan_registers(tile::KernelOp kernel);
void defer_stores(tile::KernelOp kernel);
void check_layouts(tile::KernelOp kernel);

}  // namespace kiln::compiler
