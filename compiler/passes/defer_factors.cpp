// Where a fragment is multiplied by a positive constant and then only compared and subtracted from, leaves the factor
// to those uses: a maximum takes it once for each result, and `fuse-products` may fuse it with a subtraction.
// Needs: a normalised program. Guarantees: every value stays the same, since rounding keeps the order of numbers.
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

std::optional<double> constant_of(Value value) {
  FloatAttr constant;
  return matchPattern(value, m_Constant(&constant)) ? std::optional(constant.getValueAsDouble()) : std::nullopt;
}

// The product that `value` is, or that it selects beside a zero or an infinity, which no factor changes.
arith::MulFOp scaled_part(Value value) {
  if (!value.hasOneUse()) return nullptr;
  if (auto select = value.getDefiningOp<arith::SelectOp>()) {
    auto is_fixed = [](Value side) {
      return constant_of(side) && (*constant_of(side) == 0 || std::isinf(*constant_of(side)));
    };
    if (is_fixed(select.getFalseValue())) return scaled_part(select.getTrueValue());
    return is_fixed(select.getTrueValue()) ? scaled_part(select.getFalseValue()) : nullptr;
  }
  auto product = value.getDefiningOp<arith::MulFOp>();
  const std::optional<double> factor = product ? constant_of(product.getRhs()) : std::nullopt;
  return factor && *factor > 0 && std::isfinite(*factor) ? product : nullptr;
}

// Whether `store` sets every element of a fragment, and the loop has no other access to it but loads before that.
bool sets_all(tile::ParallelOp loop, tile::StoreOp store) {
  const Value tile = store.getMemory();
  if (!is_fragment(tile) || loop.getShape() != shape_of(tile) ||
      !llvm::equal(store.getIndices(), loop.getBody()->getArguments()))
    return false;
  return llvm::all_of(users_of(tile), [&](Operation* user) {
    return user == store || !loop->isAncestor(user) ||
           (isa<tile::LoadOp>(user) && user->getParentOp() == loop && user->isBeforeInBlock(store));
  });
}

bool fuses(Operation* user) {
  return isa<tile::LoadOp>(user) && llvm::all_of(user->getUsers(), llvm::IsaPred<arith::SubFOp>);
}

void defer(tile::ParallelOp loop, tile::StoreOp store) {
  arith::MulFOp product = scaled_part(store.getValue());
  const Value tile = store.getMemory();
  if (!product || dtype_of(tile) != f32 || !sets_all(loop, store) || loop->isAncestor(product.getRhs().getDefiningOp()))
    return;
  SmallVector<Operation*> readers;
  bool ended = false;
  for (Operation* op = loop->getNextNode(); op && !ended; op = op->getNextNode()) {
    auto next = dyn_cast<tile::ParallelOp>(op);
    for (const Effect& effect : effects_of(op)) {
      if (effect.root != tile) continue;
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      if (reduce && reduce.getCombiner()) return;
      auto rewrite = dyn_cast<tile::StoreOp>(effect.op);
      if (next && rewrite && rewrite->getParentOp() == next && sets_all(next, rewrite)) {
        ended = true;
      } else if (!effect.writes && (reduce ? reduce.getKind() != tile::Reduction::sum : next && fuses(effect.op))) {
        readers.push_back(effect.op);
      } else {
        return;
      }
    }
  }
  if (!ended) return;

  const Value factor = product.getRhs();
  product.replaceAllUsesWith(product.getLhs());
  for (Operation* reader : readers) {
    Builder builder(reader);
    builder.setInsertionPointAfter(reader);
    if (auto reduce = dyn_cast<tile::ReduceOp>(reader)) {
      builder.parallel(shape_of(reduce.getTo()), "scale " + name_of(reduce.getTo()), [&](ValueRange at) {
        builder.make<tile::StoreOp>(builder.make<arith::MulFOp>(builder.load(reduce.getTo(), at), factor),
                                    reduce.getTo(), at);
      });
    } else {
      auto scaled = builder.make<arith::MulFOp>(reader->getResult(0), factor);
      reader->getResult(0).replaceAllUsesExcept(scaled, scaled);
    }
  }
}

}  // namespace

void defer_factors(tile::KernelOp kernel) {
  if (kernel->hasAttr(precise_attribute)) return;
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    for (const tile::StoreOp store : llvm::to_vector(loop.getBody()->getOps<tile::StoreOp>())) defer(loop, store);
  }
}

}  // namespace kiln::compiler
