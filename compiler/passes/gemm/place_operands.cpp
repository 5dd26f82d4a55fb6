// Chooses between registers and shared memory for a wgmma's left operand, where the author's choice is the slower.
// Needs, for `keep_operands`: shared tiles oriented. For `forward_operands`: layouts converted.
// Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/operands.h"
#include "compiler/passes/gemm/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Of each thread, if all fragments were live at once and spread evenly.
int64_t registers_left(tile::KernelOp kernel) {
  constexpr int register_file = 65536, for_producer = 24 * 128, most = 240, for_addresses = 36;
  const int threads = threads_of(kernel);
  int64_t left = std::min((register_file - for_producer) / threads, most) - for_addresses;
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    if (!is_fragment(alloc)) continue;
    const layout::Fragment* layout = layout_of(alloc.getOperation());
    const int64_t elements = layout ? layout->registers() : llvm::divideCeilSigned(alloc.getType().getSize(), threads);
    left -= llvm::divideCeilSigned(elements * bits_of(alloc), 32);
  }
  return left;
}

// The loop that only copies a shared tile into `fragment`, if nothing else writes that.
std::optional<ElementAccess> sole_source(Value fragment) {
  const SmallVector<Operation*> users = users_of(fragment);
  const auto* store = llvm::find_if(users, llvm::IsaPred<tile::StoreOp>);
  if (users.size() != 2 || store == users.end() || !overwrites(statement_of(*store), fragment)) return std::nullopt;
  auto loop = cast<tile::ParallelOp>(statement_of(*store));
  auto load = (*store)->getOperand(0).getDefiningOp<tile::LoadOp>();
  if (!load || effects_of(loop).size() != 2 || has_hidden_effects(loop) || !is_shared(load.getMemory()) ||
      shape_of(load.getMemory()) != loop.getShape() || dtype_of(load.getMemory()) != dtype_of(fragment) ||
      !llvm::equal(load.getIndices(), loop.getBody()->getArguments()))
    return std::nullopt;
  return ElementAccess::of(load);
}

}  // namespace

// A wgmma of fewer than 64 columns spends most of its time on reading A from shared memory. Of an A that the loop does
// not change, as much as fits stays in registers.
void keep_operands(tile::KernelOp kernel) {
  constexpr int narrow = 64, panel = 64, registers_of_panel = 16;
  // Smaller blocks would rather leave their registers to another.
  if (threads_of(kernel) < 256) return;
  for (tile::GemmOp gemm : collect<tile::GemmOp>(kernel)) {
    auto loop = dyn_cast<scf::ForOp>(gemm->getParentOp());
    const Value tile = gemm.getA();
    if (!loop || stages_of(loop) < 2 || !is_shared(tile) || loop->isAncestor(tile.getDefiningOp()) || gemm.getMeta() ||
        bits_of(tile) != 16 || dtype_of(gemm.getB()) != dtype_of(tile) || dtype_of(gemm.getC()) != f32 ||
        writes(effects_of(loop), root_of(tile)))
      continue;
    const std::optional<GemmPlan> plan = plan_gemm(gemm);
    if (!plan || !plan->instruction.warpgroup || plan->split.width >= narrow) continue;
    const int depth = static_cast<int>(gemm.getK());
    const int64_t panels = registers_left(kernel) / registers_of_panel / plan->split.tiles_m;
    const int kept = static_cast<int>(std::min<int64_t>(panels, depth / panel)) * panel;
    if (kept <= 0 || (depth - kept) % plan->instruction.k != 0) continue;

    Builder builder(gemm);
    const Matrix a = Matrix::a_of(gemm), b = Matrix::b_of(gemm);
    builder.setInsertionPoint(loop);
    const layout::Fragment layout = a_layout(plan->instruction, plan->split, bits_of(tile), kept);
    const Value held = load_operand(builder, a, builder.number(0), dtype_of(tile), layout);
    builder.setInsertionPoint(gemm);
    const Value first_rows = b.slice(builder, 0, 0, kept).tile;
    auto first = cast<tile::GemmOp>(builder.clone(*gemm));
    first.getAMutable().set(held);
    first.getBMutable().set(first_rows);
    first.setTransposeA(false);
    if (kept == depth) {
      gemm.erase();
      continue;
    }
    gemm.getAMutable().set(a.slice(builder, 1, kept, depth - kept).tile);
    gemm.getBMutable().set(b.slice(builder, 0, kept, depth - kept).tile);
  }
}

// An A that must pass through shared memory anyway is read there.
void forward_operands(tile::KernelOp kernel) {
  for (tile::MmaOp mma : collect<tile::MmaOp>(kernel)) {
    const auto source =
        mma.getWarpgroup() && is_fragment(mma.getA()) && !mma.getMeta() ? sole_source(mma.getA()) : std::nullopt;
    if (!source) continue;
    Operation* copy = statement_of(source->op);
    const Value tile = source->memory;
    const ArrayRef<int> shape = mma.getShape();
    const auto layout = readable_layout(MatrixView::of(tile, 1), shape[0], shape[2] * bits_of(tile) / 8);
    auto comes_before = [&](Operation* user) {
      return statement_of(user) == copy ||
             (statement_of(user)->getBlock() == copy->getBlock() && statement_of(user)->isBeforeInBlock(copy));
    };
    if (!layout || ring_of(tile) || copy->getBlock() != mma->getBlock() || !copy->isBeforeInBlock(mma) ||
        !llvm::all_of(users_of(tile), comes_before))
      continue;
    set_layout(tile.getDefiningOp(), *layout);
    mma.getAMutable().set(tile);
    copy->erase();
  }
}

}  // namespace kiln::compiler
