// Reads a shared tile through a fragment where a loop's indices hide that each thread takes whole runs of it, keeps
// packed elements together in registers, and converts small integers to 16-bit floats as bytes, which have packed
// forms. Needs: layouts converted. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Whether fetches in the loop's block, before it, write all of the tile between them.
bool is_fetched_before(Operation* loop, Value tile) {
  SmallVector<Load> pieces;
  int64_t elements = 0;
  for (Operation* user : users_of(tile)) {
    if (!isa<tile::FetchOp>(user) || user->getBlock() != loop->getBlock() || !user->isBeforeInBlock(loop)) continue;
    const Load piece = *Load::of(user);
    if (!llvm::all_of(pieces, [&](const Load& other) { return piece.is_apart_from(other); })) continue;
    pieces.push_back(piece);
    elements += piece.elements();
  }
  return elements == llvm::product_of(shape_of(tile));
}

// `copies` holds the last copy of each tile, which serves again if the tile is still the same.
void read_in_runs(tile::ParallelOp loop, tile::LoadOp load, DenseMap<Value, std::pair<Operation*, Value>>& copies) {
  const Value tile = load.getMemory();
  const LoopIndexing indexing(loop);
  const ElementAccess access = *ElementAccess::of(load);
  const auto tables = is_shared(tile) && !writes(effects_of(loop), tile) ? indexing.tables(access) : std::nullopt;
  const auto held = tables ? layout::fragment_for(*layout_of(loop), *tables, shape_of(tile)) : std::nullopt;
  // The copy takes all of the tile, so all must have been written.
  if (!held || held->registers() > 2 * layout_of(loop)->registers() || !is_fetched_before(loop, tile)) return;
  const int unit_axis = unit_axis_of(tile), along = (*tables)[unit_axis].loop_axis;
  const layout::Fragment ordered = layout::with_run_first(*held, unit_axis);
  if (along < 0 || ordered.reg.empty() || ordered.reg[0].axis != unit_axis || ordered.reg[0].stride != 1) return;
  const int run = std::gcd(ordered.reg[0].extent, 8 * layout::vector_bytes / bits_of(tile));
  if (run < 2 || run * bits_of(tile) < 32 || indexing.is_contiguous(access, unit_axis, along, run)) return;
  auto& [copy, registers] = copies[tile];
  auto is_no_later_write = [&, copy = copy](Operation* user) {
    return !writes(effects_of(user), tile) || (user->getBlock() == copy->getBlock() && user->isBeforeInBlock(copy));
  };
  if (!copy || copy->getBlock() != loop->getBlock() || *layout_of(registers) != ordered ||
      !llvm::all_of(users_of(tile), is_no_later_write)) {
    Builder builder(load);
    builder.setInsertionPoint(loop);
    registers = builder.alloc(dtype_of(tile), shape_of(tile), ordered, name_of(tile) + "_held");
    copy = builder.copy(tile, registers);
    set_layout(copy, ordered);
  }
  load.getMemoryMutable().set(registers);
}

// Loops that convert packed elements follow their order in registers, in which a row's should be together.
void order_by_rows(tile::AllocOp alloc) {
  if (!is_fragment(alloc) || bits_of(alloc) > 8 || alloc->use_empty() ||
      !llvm::all_of(users_of(alloc), [](Operation* user) {
        return isa<tile::LoadOp, tile::StoreOp>(user) && statement_of(user) != user;
      }))
    return;
  layout::Fragment layout = *layout_of(alloc.getOperation());
  const layout::Digit quad = layout.lane[0];
  if (quad.extent != 4 || quad.stride != 2) return;
  std::ranges::sort(layout.reg, {}, [&](const layout::Digit& digit) {
    return std::tuple(digit.axis != quad.axis, digit.axis, digit.stride);
  });
  set_layout(alloc, layout);
}

void convert_as_byte(tile::ConvertOp convert) {
  const Type from = convert.getValue().getType();
  if (!from.isInteger(32) || !llvm::is_contained({f16, bf16}, dtype_of(convert))) return;
  const Facts facts = facts_of(convert.getValue());
  const bool is_natural = facts.within(0, 256);
  if (!is_natural && (convert.getIsUnsigned() || !facts.within(-128, 128))) return;
  Builder builder(convert);
  convert.getValueMutable().set(builder.make<arith::TruncIOp>(builder.getI8Type(), convert.getValue()));
  convert.setIsUnsigned(is_natural);
}

}  // namespace

void widen_loads(tile::KernelOp kernel) {
  kernel.walk(order_by_rows);
  DenseMap<Value, std::pair<Operation*, Value>> copies;
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (!loop.getLayout()) continue;
    for (const tile::LoadOp load : loop.getBody()->getOps<tile::LoadOp>()) read_in_runs(loop, load, copies);
    for (const tile::ConvertOp convert : loop.getBody()->getOps<tile::ConvertOp>()) convert_as_byte(convert);
  }
}

}  // namespace kiln::compiler
