#include "compiler/lowering/lower_to_simt.h"

#include "compiler/lowering/describe.h"
#include "compiler/lowering/lowering.h"
#include "compiler/lowering/tidy.h"
#include "runtime/launch/rules.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Expr;

namespace {

// With their parts.
Expr count_work(const runtime::Signature& signature, const Schedule& schedule) {
  Expr blocks = runtime::count_blocks(signature, schedule);
  if (schedule.merge_in_cluster) return Expr::binary(Expr::Op::mul, blocks, Expr::constant(schedule.splits));
  if (schedule.splits < 2) return blocks;
  const Expr whole = Expr::binary(Expr::Op::min, {Expr::Op::split, runtime::kiln_whole}, blocks);
  const Expr tail = Expr::binary(Expr::Op::sub, blocks, whole);
  return Expr::binary(Expr::Op::add, whole, Expr::binary(Expr::Op::mul, tail, {Expr::Op::split, runtime::kiln_parts}));
}

}  // namespace

Lowering::Lowering(tile::KernelOp source, simt::KernelOp result, runtime::Program& description,
                   std::vector<MatrixCall>& matrix_calls)
    : kernel(source),
      function(result),
      program(description),
      calls(matrix_calls),
      target(target_of(source)),
      schedule(schedule_of(source)),
      has_roles(holds<tile::RolesOp>(source)),
      has_wgmma(llvm::any_of(collect<tile::MmaOp>(source), is_wgmma)),
      emit(without_name(grid_of(source).getLoc()), source.getContext()) {
  int dims = 0, arguments = 0;
  for (Operation& op : *source.getBody()) {
    if (isa<tile::DimOp>(op)) argument_numbers[&op] = dims++;
    if (isa<tile::ScalarOp, tile::TensorOp>(op)) argument_numbers[&op] = arguments++;
  }
  emit.createBlock(&function.getBodyRegion());
  const int most = has_roles ? program.threads + 4 * layout::warp_size : program.threads;
  thread = emit(named(emit.compute("thread_index", {}, emit.getI32Type()), "thread"));
  set_range(thread, 0, most - 1);
  warp = emit(named(emit.read("warp_index", {}, emit.getI32Type()), "warp"));
  set_range(warp, 0, most / layout::warp_size - 1);
  lane_number = emit(named(thread % layout::warp_size, "lane"));
  origin = has_roles ? emit(named(emit.compute("shared_origin", {}, emit.getI32Type()), "origin")) : emit.number(0);
  rank = emit(named(emit.compute("cluster_rank", {}, emit.getI32Type()), "rank"));
  set_range(rank, 0, program.cluster - 1);
  block_number = fall_back_on(emit.compute("block_index", {}, emit.getI32Type()), "block");
  places_end = rank.value.getDefiningOp();
  kernel.walk([&](tile::ClusterMergeOp merge) { sent_parts = merge.getSent() ? merge : nullptr; });
  if (has_roles || !program.dependent_launch) return;
  if (sent_parts) {
    emit.when(equal(thread, 0), [&] {
      expect_parts();
      emit.call("fence_barrier_init");
    });
    emit.call("sync_cluster");
  }
  for (const char* step : {"wait_for_earlier_grids", "let_later_grids_start", "hold_loads"}) emit.call(step);
}

OwningOpRef<simt::KernelOp> lower_to_simt(tile::KernelOp kernel, runtime::Program& program,
                                          std::vector<MatrixCall>& calls) {
  kernel.getContext()->loadDialect<simt::SimtDialect>();
  const Schedule schedule = schedule_of(kernel);
  program.persistent = holds<tile::RolesOp>(kernel) && schedule.dispatch != Schedule::Dispatch::first_free;
  program.dependent_launch = target_of(kernel).has_dependent_launch();
  program.threads = threads_of(kernel);
  program.cluster = schedule.merge_in_cluster ? schedule.splits : schedule.cluster_size();
  program.shared_bytes = static_cast<int>(kernel->getAttrOfType<IntegerAttr>(shared_bytes_attribute).getInt());
  program.blocks = count_work(program.signature, schedule);
  program.report.placement = schedule.str();
  describe_kernel(kernel, program.report);

  OpBuilder builder(kernel.getContext());
  OwningOpRef<simt::KernelOp> function =
      simt::KernelOp::create(builder, kernel.getLoc(), kernel.getTitle(), program.threads, 0, program.cluster);
  Lowering lowering(kernel, *function, program, calls);
  Scope scope;
  lowering.lower_block(*kernel.getBody(), scope);
  tidy(*function);
  lowering.drop_unused_parameters();
  return function;
}

}  // namespace kiln::compiler
