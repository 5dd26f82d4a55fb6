// Decides which products are added without being rounded first. Nothing after this pass fuses any.
// Needs: layouts converted. Guarantees: an exponent `x * c - m` is 0 where `m` is the rounded `x * c`, or within 2^-15
// of it.
//
// A sum `a * b + c` is fused, whatever else uses the product, so equal expressions give equal values. A difference is
// not: it may be meant to cancel, and what a huge product's rounding leaves is itself huge. A softmax cannot spare the
// instruction, so there it is fused too, but only for the rows whose maximum is small.
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr double small_maximum = 1024;
constexpr int worthwhile = 8;  // iterations of a thread that share a maximum

bool is_exponential(Operation* op) { return isa<math::ExpOp, math::Exp2Op>(op); }

bool feeds_exponential(Operation* op) {
  return llvm::any_of(op->getUsers(), [](Operation* user) {
    return is_exponential(user) || (isa<arith::MulFOp>(user) && llvm::any_of(user->getUsers(), is_exponential));
  });
}

void fuse_sum(arith::AddFOp sum) {
  // These are differences in disguise.
  auto is_negated = [](Value term) { return term.getDefiningOp<arith::NegFOp>(); };
  if (bits_of(sum) < 32 || llvm::any_of(sum->getOperands(), is_negated) || feeds_exponential(sum)) return;
  for (const int side : {0, 1}) {
    auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!product) continue;
    Builder builder(sum);
    builder.setLoc(sum.getLoc());
    sum.replaceAllUsesWith(
        builder.make<math::FmaOp>(product.getLhs(), product.getRhs(), sum->getOperand(1 - side)).getResult());
    sum.erase();
    return;
  }
}

// Whether only an exponential takes `difference`, without magnifying its error much.
bool is_exponent(arith::SubFOp difference) {
  if (dtype_of(difference) != f32 || !difference->hasOneUse()) return false;
  Operation* user = *difference->user_begin();
  if (FloatAttr factor; isa<arith::MulFOp>(user) && user->hasOneUse() &&
                        matchPattern(user->getOperand(1), m_Constant(&factor)) &&
                        std::abs(factor.getValueAsDouble()) <= 2) {
    user = *user->user_begin();
  }
  return is_exponential(user);
}

// Fuses the exponent `score * factor - maximum`. Before the loop, the rare scores under a large maximum are multiplied
// out, and their factor is then 1. The loop itself stays free of branches.
class Exponent {
 public:
  Exponent(tile::ParallelOp loop, arith::SubFOp difference, tile::LoadOp score, Value factor)
      : loop_(loop), difference_(difference), score_(score), factor_(factor), maximum_(difference.getRhs()) {}

  bool try_to_fuse() {
    if (!is_worthwhile() || !can_run_early({score_, factor_, maximum_})) return false;
    Builder builder(difference_);
    builder.setInsertionPoint(loop_);
    const Value scores = scores_to_change(builder);
    tile::ParallelOp rare = beside(builder, "round the products under a large maximum", [&](IRMapping& values) {
      const Value factor = early(builder, factor_, values);
      builder.branch(!is_small(builder, early(builder, maximum_, values)), [&] {
        const ValueRange at = builder.getInsertionBlock()->getParentOp()->getBlock()->getArguments();
        builder.make<tile::StoreOp>(builder.make<arith::MulFOp>(builder.load(scores, at), factor), scores, at);
      });
    });
    rare->setAttr(seldom_attribute, builder.getUnitAttr());

    builder.setInsertionPoint(score_);
    const Value score = builder.load(scores, loop_.getBody()->getArguments());
    builder.setInsertionPoint(difference_);
    const Value factor = builder.make<arith::SelectOp>(is_small(builder, maximum_), factor_, builder.constant(f32, 1));
    difference_.replaceAllUsesWith(
        builder.make<math::FmaOp>(score, factor, builder.make<arith::NegFOp>(maximum_)).getResult());
    Operation* product = difference_.getLhs().getDefiningOp();
    for (Operation* op : {difference_.getOperation(), product, score_.getOperation()}) {
      if (op->use_empty()) op->erase();
    }
    return true;
  }

 private:
  static Int is_small(Builder& builder, Value maximum) {
    return builder(builder.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, builder.make<math::AbsFOp>(maximum),
                                               builder.constant(f32, small_maximum)));
  }

  bool is_worthwhile() const {
    const LoopIndexing indexing(loop_);
    const unsigned axes = indexing.axes_of(factor_) | indexing.axes_of(maximum_);
    int sharing = 1;
    for (const layout::Digit& digit : layout_of(loop_)->reg)
      sharing *= digit.axis != layout::replica && (axes >> digit.axis & 1) == 0 ? digit.extent : 1;
    return sharing >= worthwhile && !has_hidden_effects(loop_);
  }

  llvm::SetVector<Operation*> ops_for(Value value) const {
    llvm::SetVector<Operation*> slice;
    if (Operation* op = value.getDefiningOp(); op && loop_->isAncestor(op)) {
      add_backward_slice(op, loop_, slice);
      slice.insert(op);
    }
    return slice;
  }

  // Whether the values come from arithmetic, and from fragments as they were before the loop.
  bool can_run_early(ArrayRef<Value> values) {
    Effects written;
    for (Operation& op : llvm::make_range(loop_.getBody()->begin(), difference_->getIterator()))
      llvm::append_range(written, effects_of(&op));
    return llvm::all_of(values, [&](Value value) {
      return llvm::all_of(ops_for(value), [&](Operation* op) {
        auto load = dyn_cast<tile::LoadOp>(op);
        return load ? is_fragment(load.getMemory()) && !writes(written, load.getMemory())
                    : op->getNumRegions() == 0 && isMemoryEffectFree(op);
      });
    });
  }

  Value early(Builder& builder, Value value, IRMapping& values) const {
    for (Operation* op : ops_for(value)) {
      if (!values.contains(op)) builder.clone(*op, values);
    }
    return values.lookupOrDefault(value);
  }

  // A loop like the exponent's own.
  tile::ParallelOp beside(Builder& builder, const Twine& what, function_ref<void(IRMapping&)> body) {
    tile::ParallelOp made = builder.parallel(loop_.getShape(), what, [&](ValueRange at) {
      IRMapping values;
      values.map(loop_.getBody()->getArguments(), at);
      body(values);
    });
    set_layout(made, *layout_of(loop_));
    return made;
  }

  // The scores' own fragment if the loop replaces what it holds, else a copy, which is free where they die here.
  Value scores_to_change(Builder& builder) {
    const Value own = score_.getMemory();
    const SmallVector<ElementAccess> accesses =
        llvm::filter_to_vector(accesses_in(loop_), [&](const ElementAccess& access) { return access.memory == own; });
    auto is_whole = [&](const ElementAccess& access) {
      return access.op->getParentOp() == loop_ && llvm::equal(access.indices, loop_.getBody()->getArguments());
    };
    if (accesses.size() == 2 && accesses[1].writes && llvm::all_of(accesses, is_whole) && score_->hasOneUse() &&
        difference_.getLhs().hasOneUse() && shape_of(own) == loop_.getShape() && *layout_of(own) == *layout_of(loop_))
      return own;
    const Value copy = builder.alloc(f32, loop_.getShape(), *layout_of(loop_), name_of(own));
    beside(builder, "copy " + name_of(own), [&](IRMapping& values) {
      builder.make<tile::StoreOp>(early(builder, score_, values), copy, builder.getInsertionBlock()->getArguments());
    });
    return copy;
  }

  tile::ParallelOp loop_;
  arith::SubFOp difference_;
  tile::LoadOp score_;
  Value factor_, maximum_;
};

void fuse_exponent(arith::SubFOp difference) {
  auto loop = dyn_cast<tile::ParallelOp>(difference->getParentOp());
  auto product = difference.getLhs().getDefiningOp<arith::MulFOp>();
  if (!loop || !loop.getLayout() || !product || !is_exponent(difference)) return;
  for (const int side : {0, 1}) {
    auto score = product->getOperand(side).getDefiningOp<tile::LoadOp>();
    if (score && score->getParentOp() == loop &&
        Exponent(loop, difference, score, product->getOperand(1 - side)).try_to_fuse())
      return;
  }
}

}  // namespace

void fuse_products(tile::KernelOp kernel) {
  if (kernel->hasAttr(precise_attribute)) return;
  for (const arith::AddFOp sum : collect<arith::AddFOp>(kernel)) fuse_sum(sum);
  for (const arith::SubFOp difference : collect<arith::SubFOp>(kernel)) fuse_exponent(difference);
}

}  // namespace kiln::compiler
