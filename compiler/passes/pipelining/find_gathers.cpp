// In pipelined loops, marks each parallel loop that copies runs of a tensor to a shared tile as a gather, for cp.async.
// Then it puts the loads that fill one tile side by side, behind all the indices that they need.
// Needs: instructions selected. Guarantees: a gather reads no fragment, and has no mask.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The elements of one cp.async, or 0. Lowering checks the tensor's side of a run where it cannot be proved aligned.
int run_of(tile::ParallelOp loop, CopyLoop copy) {
  const LoopIndexing indexing(loop);
  const ElementAccess from = *ElementAccess::of(copy.load), to = *ElementAccess::of(copy.store);
  const layout::Shared shared = shared_layout_of(to.memory);
  const runtime::TensorFacts facts = tensor_facts(from.memory);
  const int widest = std::gcd(shared.line_bytes, facts.alignment == 0 ? layout::vector_bytes : facts.alignment);
  for (int run = widest * 8 / shared.bits; run * shared.bits >= 32; run /= 2) {
    for (auto [number, extent] : llvm::enumerate(loop.getShape())) {
      const int axis = static_cast<int>(number);
      if (extent % run == 0 && indexing.is_contiguous(from, facts.unit_axis, axis, run) &&
          indexing.is_contiguous(to, shared.unit_axis, axis, run) &&
          (!copy.mask || indexing.slope(copy.mask, axis, run) == 0) &&
          indexing.facts_at_runs(to.indices[shared.unit_axis], axis, run).multiple >= run)
        return run;
    }
  }
  return shared.bits >= 32 ? 1 : 0;
}

void mark(tile::ParallelOp loop, CopyLoop copy, scf::ForOp pipeline) {
  const Value tensor = copy.load.getMemory();
  auto declared = root_of(tensor).getDefiningOp<tile::TensorOp>();
  const int run = run_of(loop, copy), rows = unit_axis_of(tensor) == 0 ? 1 : 0;
  if (run == 0 || loop.getLayout() || (declared && declared.getKind() == tile::TensorKind::table) ||
      (copy.mask && std::cmp_less_equal(copy.load.getIndices().size(), rows)))
    return;
  llvm::SetVector<Value> fragments;
  for (const Effect& effect : effects_of(loop)) {
    if (is_fragment(effect.root)) fragments.insert(effect.root);
  }
  if (llvm::any_of(fragments, [&](Value fragment) {
        return writes(effects_of(pipeline), fragment) || pipeline->isAncestor(fragment.getDefiningOp());
      }))
    return;

  Builder builder(loop);
  builder.setInsertionPoint(pipeline);
  for (Value fragment : fragments) {
    const Value twin = builder.alloc(dtype_of(fragment), shape_of(fragment), /*shared=*/true, name_of(fragment));
    builder.copy(fragment, twin);
    fragment.replaceUsesWithIf(twin, [&](OpOperand& use) { return loop->isAncestor(use.getOwner()); });
  }
  if (copy.mask) {
    // Out of range, a tensor gives the zero.
    Operation* choice = copy.store.getValue().getDefiningOp();
    builder.setInsertionPoint(choice);
    OpOperand& row = copy.load.getIndicesMutable()[rows];
    row.set(select(builder(copy.mask), row.get(), -1));
    copy.load->moveBefore(choice);
    choice->replaceAllUsesWith(copy.load);
    choice->erase();
  }
  loop->setAttr(gathers_attribute, builder.getUnitAttr());
  loop->setAttr(async_attribute, builder.getI32IntegerAttr(run));
}

void move_to_next_piece(const Load& load) {
  const Effects own = effects_of(load.op);
  for (Operation* op = load.op->getNextNode(); op; op = op->getNextNode()) {
    if (const auto next = Load::of(op); next && next->tile == load.tile) return load.op->moveBefore(op);
    if (has_hidden_effects(op) || conflict(own, effects_of(op))) return;
  }
}

}  // namespace

void find_gathers(tile::KernelOp kernel) {
  const bool has_room = !kernel->hasAttr(frugal_attribute);
  for (const tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    const scf::ForOp pipeline = pipeline_around(loop);
    const auto copy = pipeline && has_room && target_of(kernel).has_async_copy() ? CopyLoop::of(loop) : std::nullopt;
    if (copy) mark(loop, *copy, pipeline);
  }
  const SmallVector<Load> loads = loads_in(kernel);
  for (const Load& load : llvm::reverse(loads)) move_to_next_piece(load);
}

}  // namespace kiln::compiler
