#include "compiler/frontend/accesses.h"

#include <fmt/format.h>

#include "compiler/support/module.h"

namespace kiln::frontend {

using namespace mlir;

Accesses accesses_of(Operation* op) {
  Accesses accesses;
  SmallVector<MemoryEffects::EffectInstance> effects;
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op)) interface.getEffects(effects);
  for (const auto& effect : effects) {
    if (!effect.getValue()) continue;
    if (isa<MemoryEffects::Read>(effect.getEffect())) accesses.reads.push_back(effect.getValue());
    if (isa<MemoryEffects::Write>(effect.getEffect())) accesses.writes.push_back(effect.getValue());
  }
  return accesses;
}

Value root_of(Value memory) {
  while (isa_and_present<tile::ViewOp, tile::SliceOp, tile::ReshapeOp>(memory.getDefiningOp())) {
    memory = memory.getDefiningOp()->getOperand(0);
  }
  return memory;
}

bool is_retyped(Value tile) {
  for (SmallVector<Value> views{root_of(tile)}; !views.empty();) {
    const Value view = views.pop_back_val();
    if (tile::element_of(view.getType()) != tile::element_of(tile.getType())) return true;
    for (Operation* user : view.getUsers()) {
      if (isa<tile::SliceOp, tile::ReshapeOp>(user)) views.push_back(user->getResult(0));
    }
  }
  return false;
}

bool may_overlap(Value first, Value second) {
  return first == second || (first.getDefiningOp<tile::TensorAtOp>() && second.getDefiningOp<tile::TensorAtOp>());
}

bool is_read_only(Value memory) {
  auto tensor = root_of(memory).getDefiningOp<tile::TensorOp>();
  return tensor && (tensor.getKind() == tile::TensorKind::input || tensor.getKind() == tile::TensorKind::table);
}

bool is_declaration(Operation* op) { return isa<tile::DimOp, tile::ScalarOp, tile::TensorOp, tile::GridOp>(op); }

std::string describe(Value memory) {
  const Value root = root_of(memory);
  if (auto tensor = root.getDefiningOp<tile::TensorOp>()) return tensor.getTitle().str();
  auto alloc = root.getDefiningOp<tile::AllocOp>();
  if (alloc && alloc.getTitle()) return "tile " + alloc.getTitle()->str();
  return fmt::format("the {} from line {}", alloc ? "tile" : "tensor", compiler::line_of(root.getLoc()).line);
}

}  // namespace kiln::frontend
