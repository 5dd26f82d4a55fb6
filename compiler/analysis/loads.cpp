#include "compiler/analysis/loads.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_zero(Value value) {
  Attribute constant;
  return matchPattern(value, m_Constant(&constant)) && tile::bits_of_constant(constant) == 0;
}

// The places that a load may write, along each axis of its tile.
SmallVector<Facts> reach_of(const Load& load) {
  auto facts = [](Value index) { return facts_of(index); };
  auto fetch = dyn_cast<tile::FetchOp>(load.op);
  if (!fetch) return llvm::map_to_vector(CopyLoop::of(load.op)->store.getIndices(), facts);
  auto slice = fetch.getTile().getDefiningOp<tile::SliceOp>();
  if (!slice) return llvm::map_to_vector(shape_of(load.tile), [](int64_t extent) { return Facts{0, extent - 1}; });
  SmallVector<Facts> reach = llvm::map_to_vector(slice.getOffsets(), facts);
  for (auto [along, size] : llvm::zip(reach, slice.getSizes())) along.high += std::max<int64_t>(size - 1, 0);
  return reach;
}

}  // namespace

std::optional<CopyLoop> CopyLoop::of(Operation* op) {
  auto loop = dyn_cast<tile::ParallelOp>(op);
  if (!loop || has_hidden_effects(op)) return std::nullopt;
  const Effects effects = effects_of(op);
  const auto* write = llvm::find_if(effects, [](const Effect& effect) { return effect.writes; });
  auto is_other = [&](const Effect& effect) {
    return &effect != write && (effect.writes || effect.root == write->root);
  };
  if (write == effects.end() || !is_shared(write->root) || llvm::any_of(effects, is_other)) return std::nullopt;
  CopyLoop copy{.store = dyn_cast<tile::StoreOp>(write->op)};
  if (!copy.store || copy.store->getParentOp() != op) return std::nullopt;
  Value value = copy.store.getValue();
  if (auto choice = value.getDefiningOp<arith::SelectOp>(); choice && is_zero(choice.getFalseValue()))
    std::tie(copy.mask, value) = std::pair(choice.getCondition(), choice.getTrueValue());
  copy.load = value.getDefiningOp<tile::LoadOp>();
  if (!copy.load || copy.load->getParentOp() != op || !value.hasOneUse()) return std::nullopt;
  const Value tensor = copy.load.getMemory();
  return is_tensor(tensor) && !op->isAncestor(tensor.getDefiningOp()) ? std::optional(copy) : std::nullopt;
}

std::optional<Load> Load::of(Operation* op) {
  if (auto fetch = dyn_cast<tile::FetchOp>(op)) return Load{op, fetch.getTensor(), root_of(fetch.getTile())};
  auto copy = op->hasAttr(gathers_attribute) ? CopyLoop::of(op) : std::nullopt;
  return copy ? std::optional(Load{op, copy->load.getMemory(), copy->store.getMemory()}) : std::nullopt;
}

int64_t Load::elements() const {
  auto fetch = dyn_cast<tile::FetchOp>(op);
  return llvm::product_of(fetch ? shape_of(fetch.getTile()) : cast<tile::ParallelOp>(op).getShape());
}

int64_t Load::bytes() const { return elements() * bits_of(tile) / 8; }

tile::Engine Load::engine() const {
  auto fetch = dyn_cast<tile::FetchOp>(op);
  return fetch ? fetch.getEngine() : tile::Engine::async;
}

bool Load::is_apart_from(const Load& other) const {
  return tile != other.tile || !llvm::equal(reach_of(*this), reach_of(other), [](const Facts& a, const Facts& b) {
           return a.low <= b.high && b.low <= a.high;
         });
}

SmallVector<Load> loads_in(Operation* op) {
  SmallVector<Load> loads;
  op->walk<WalkOrder::PreOrder>([&](Operation* inner) {
    if (const auto load = Load::of(inner)) loads.push_back(*load);
  });
  return loads;
}

}  // namespace kiln::compiler
