// Where each trip converts a wgmma's left operand into registers, does so in two halves along K, each with a gemm of
// its own. One half is then converted while the tensor cores multiply the other, in no more registers. Needs: shared
// tiles oriented. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/gemm/operands.h"
#include "compiler/passes/layouts/hold.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/windows.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The loop just before the gemm that makes its left operand from packed elements, and does nothing else.
tile::ParallelOp maker_of(tile::GemmOp gemm) {
  const Value a = gemm.getA();
  if (!is_fragment(a) || root_of(a) != a || layout_of(a) || gemm.getTransposeA() || users_of(a).size() != 2) return {};
  Operation* op = gemm->getPrevNode();
  while (op && op->getNumRegions() == 0 && effects_of(op).empty()) op = op->getPrevNode();
  auto loop = dyn_cast_if_present<tile::ParallelOp>(op);
  const bool only_makes = loop && overwrites(loop, a) && writes_of(loop).size() == 1 && !has_hidden_effects(loop);
  if (!only_makes || loop.getLayout() || touches(effects_of(loop), root_of(gemm.getC()))) return {};
  auto is_narrow = [](const Effect& effect) {
    return is_shared(effect.root) && (bits_of(effect.root) != 16 && dtype_of(effect.root) != f32);
  };
  return llvm::any_of(effects_of(loop), is_narrow) ? loop : nullptr;
}

void halve(tile::GemmOp gemm, tile::ParallelOp maker, scf::ForOp loop) {
  const int half = static_cast<int>(gemm.getK()) / 2;
  const Value whole = gemm.getA();
  // Shared memory is slow while wgmmas read it, so all that both halves need is asked for at once.
  const LoopIndexing indexing(maker);
  for (tile::LoadOp load : llvm::to_vector(maker.getBody()->getOps<tile::LoadOp>())) {
    const Value tile = load.getMemory();
    const unsigned axes = indexing.axes_of(load);
    auto is_plain = [&](Value index) { return indexing.is_arithmetic(index); };
    const bool is_whole = axes == 3 && bits_of(tile) <= 8 && window_axes(maker, indexing, *ElementAccess::of(load));
    if (is_shared(tile) && llvm::all_of(load.getIndices(), is_plain) && (axes == 1 || is_whole))
      hold_before(maker, maker, load, axes, name_of(tile) + "_held");
  }
  for (const int start : {0, half}) {
    Builder builder(maker);
    builder.setInsertionPoint(loop);
    const Value a = builder.alloc(dtype_of(whole), {gemm.getM(), half}, /*shared=*/false, name_of(whole));
    builder.setInsertionPoint(gemm);
    builder.parallel(shape_of(a), "make half of " + name_of(whole), [&](ValueRange at) {
      IRMapping mapping;
      mapping.map(maker.getBody()->getArguments(), ValueRange{at[0], builder(at[1]) + start});
      for (Operation& op : *maker.getBody()) {
        auto store = dyn_cast<tile::StoreOp>(builder.clone(op, mapping));
        if (!store) continue;
        store.getMemoryMutable().set(a);
        store.getIndicesMutable().assign(at);
      }
    });
    const Value b = Matrix::b_of(gemm).slice(builder, 0, start, half).tile;
    auto part = cast<tile::GemmOp>(builder.clone(*gemm));
    part.getAMutable().set(a);
    part.getBMutable().set(b);
  }
  gemm.erase();
  maker.erase();
}

}  // namespace

void halve_operands(tile::KernelOp kernel) {
  constexpr int least_half = 32;
  for (tile::GemmOp gemm : collect<tile::GemmOp>(kernel)) {
    auto loop = dyn_cast<scf::ForOp>(gemm->getParentOp());
    const tile::ParallelOp maker = loop && stages_of(loop) >= 2 ? maker_of(gemm) : nullptr;
    if (!maker || gemm.getMeta() || gemm.getK() % (int64_t{2} * least_half) != 0 || !is_shared(gemm.getB()) ||
        dtype_of(gemm.getC()) != f32 || bits_of(gemm.getA()) != 16 || dtype_of(gemm.getA()) != dtype_of(gemm.getB()))
      continue;
    auto is_other_use = [&](Operation* user) { return user != gemm && loop->isAncestor(user); };
    const std::optional<GemmPlan> plan = plan_gemm(gemm);
    if (plan && plan->instruction.warpgroup && llvm::none_of(users_of(root_of(gemm.getC())), is_other_use))
      halve(gemm, maker, loop);
  }
}

}  // namespace kiln::compiler
