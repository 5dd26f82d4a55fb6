// In the wide variant, computes in 64 bits each `i32` index that may overflow, and whatever follows from it.
// Needs: a verified program. Guarantees: no index overflows. One that is stored as `i32` is checked to fit.
#include <mlir/Dialect/Math/IR/Math.h>

#include "compiler/analysis/index_ranges.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

using Values = SmallVector<Value, 2>;

// The values that must have the type of what `use` passes to a loop or out of a region.
Values carried_by(OpOperand& use) {
  Operation* op = use.getOwner();
  const unsigned number = use.getOperandNumber();
  Operation* owner = op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    const unsigned bounds = op == owner ? loop.getNumControlOperands() : 0;
    if (number < bounds) return {loop.getInductionVar()};
    return {loop.getRegionIterArg(number - bounds), loop.getResult(number - bounds)};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (!isa<scf::ConditionOp>(op)) return {loop.getBeforeArguments()[number]};
    return {loop.getAfterArguments()[number - 1], loop.getResult(number - 1)};
  }
  return isa<scf::IfOp>(owner) ? Values{owner->getResult(number)} : Values{};
}

// The values that are wide if `use` is.
Values followers_of(OpOperand& use) {
  using namespace arith;
  Operation* op = use.getOwner();
  if (isa<tile::GridOp>(op)) return {op->getResult(use.getOperandNumber())};
  const bool follows = is_signed_arithmetic(op) || (isa<ShRSIOp>(op) && use.getOperandNumber() == 0) ||
                       isa<MinSIOp, MaxSIOp, AndIOp, OrIOp, XOrIOp, SelectOp, tile::MultipleOp>(op) ||
                       isa<tile::TensorOp, tile::TensorAtOp, tile::ViewOp, tile::ExtentOp>(op);
  if (follows) return {op->getResult(0)};
  return is_tensor(use.get()) ? Values{} : carried_by(use);
}

class Widener {
 public:
  explicit Widener(tile::KernelOp kernel) : kernel_(kernel) {
    const IndexRanges ranges(kernel, /*wide=*/true);
    kernel.walk([&](Operation* op) {
      if (ranges.may_overflow(op)) wide_.insert(op->getResult(0));
    });
    // A tensor counts as wide if an extent is.
    for (size_t next = 0; next < wide_.size(); ++next) {
      for (OpOperand& use : wide_[next].getUses()) {
        for (const Value follower : followers_of(use)) {
          if (follower.getType().isInteger(32) || is_tensor(follower)) wide_.insert(follower);
        }
      }
    }
  }

  void run() {
    SmallVector<OpOperand*> uses;
    kernel_.walk([&](Operation* op) {
      for (OpOperand& use : op->getOpOperands()) {
        if (use.get().getType().isInteger(32)) uses.push_back(&use);
      }
    });
    const auto wishes = llvm::map_to_vector(uses, [&](OpOperand* use) { return wish_of(*use); });
    for (Value value : wide_) {
      if (!is_tensor(value)) value.setType(IntegerType::get(value.getContext(), 64));
    }
    for (auto [use, wish] : llvm::zip(uses, wishes)) grant(*use, wish);
    for (arith::ExtSIOp extension : collect<arith::ExtSIOp>(kernel_)) {
      if (extension.getIn().getType() != extension.getType()) continue;
      extension.replaceAllUsesWith(extension.getIn());
      extension.erase();
    }
  }

 private:
  // What an operand that was `i32` must now be.
  enum class Wish : std::uint8_t { either, wide, wrapped, checked };

  Wish wish_of(OpOperand& use) const {
    Operation* op = use.getOwner();
    auto is_wide = [&](Value value) { return wide_.contains(value); };
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
      const bool has_sign = compare.getPredicate() < arith::CmpIPredicate::ult;
      return has_sign && llvm::any_of(op->getOperands(), is_wide) ? Wish::wide : Wish::wrapped;
    }
    if (auto convert = dyn_cast<tile::ConvertOp>(op)) return convert.getIsUnsigned() ? Wish::wrapped : Wish::either;
    if (auto custom = dyn_cast<tile::InlineOp>(op))
      return as(cast<TypeAttr>(custom.getTypes()[use.getOperandNumber()]).getValue());
    if (auto fill = dyn_cast<tile::FillOp>(op)) return as(fill.getTile().getType());
    if (isa<tile::StoreOp, tile::AtomicOp>(op)) {
      auto atomic = dyn_cast<tile::AtomicOp>(op);
      const bool is_expected = atomic && atomic.getExpected() && &use == &op->getOpOperands().back();
      return use.getOperandNumber() == 0 || is_expected ? as(op->getOperand(1).getType()) : Wish::either;
    }
    if (isa<tile::SliceOp>(op)) return Wish::checked;
    if (isa<tile::LoadOp, tile::CopyInOp, tile::CopyOutOp, tile::TensorOp, tile::TensorAtOp, tile::ViewOp,
            arith::ExtSIOp, arith::TruncIOp>(op))
      return Wish::either;
    const bool is_shift = isa<arith::ShLIOp, arith::ShRSIOp>(op);
    return llvm::any_of(is_shift ? Values{op->getResult(0)} : followers_of(use), is_wide) ? Wish::wide : Wish::wrapped;
  }

  static Wish as(Type stored) { return tile::dtype_of(stored) == u32 ? Wish::wrapped : Wish::checked; }

  static void grant(OpOperand& use, Wish wish) {
    Builder builder(use.getOwner());
    const Int value = builder(use.get());
    if (wish == Wish::checked && value.value.getType().isInteger(64))
      builder.make<tile::CheckOp>(value.value, int64_t{INT32_MIN}, int64_t{INT32_MAX}, "this overflows i32");
    if (wish != Wish::either) use.set(wish == Wish::wide ? value.wide() : value.narrow());
  }

  tile::KernelOp kernel_;
  llvm::SetVector<Value> wide_;
};

}  // namespace

void widen_indices(tile::KernelOp kernel) {
  if (!kernel->hasAttr(wide_attribute)) return;
  remark(kernel, "this variant computes indices in 64 bits, since the sizes that it serves could overflow i32");
  Widener(kernel).run();
}

}  // namespace kiln::compiler
