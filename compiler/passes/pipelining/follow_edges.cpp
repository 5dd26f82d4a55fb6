// Follows the lines of a TMA fetch that lie beyond its tensor's end, through gemms and element by element. Where they
// only ever reach stores beyond the same end, which are dropped, nobody can tell whether they were zeros.
// Needs: rings formed, slices resolved. Guarantees: nothing new; it only saves time.
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/influence.h"
#include "compiler/analysis/operands.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int deepest = 8;

Value without_promises(Value value) {
  while (auto promise = value.getDefiningOp<tile::MultipleOp>()) value = promise.getValue();
  return value;
}

bool is_arithmetic(Operation* op) { return op && isa<arith::ArithDialect>(op->getDialect()); }

bool are_equal(Value first, Value second, int depth = 0) {
  Operation *a = without_promises(first).getDefiningOp(), *b = without_promises(second).getDefiningOp();
  if (without_promises(first) == without_promises(second)) return true;
  return depth < deepest && is_arithmetic(a) && is_arithmetic(b) && a->getNumResults() == 1 &&
         a->getName() == b->getName() && first.getType() == second.getType() &&
         a->getPropertiesAsAttribute() == b->getPropertiesAsAttribute() &&
         llvm::equal(a->getOperands(), b->getOperands(), [&](Value x, Value y) { return are_equal(x, y, depth + 1); });
}

// Whether `value` is the same for as long as the tile that `alloc` declares lives.
bool outlives(Value value, Operation* alloc, int depth = 0) {
  value = without_promises(value);
  if (value.getParentBlock()->findAncestorOpInBlock(*alloc)) return true;
  return depth < deepest && is_arithmetic(value.getDefiningOp()) &&
         llvm::all_of(
             value.getDefiningOp()->getOperands(), [&](Value part) { return outlives(part, alloc, depth + 1); });
}

// An index as a constant and other terms.
struct Sum {
  explicit Sum(ValueRange values) {
    for (const Value value : values) add(value, 0);
  }

  void add(Value value, int depth) {
    value = without_promises(value);
    auto sum = value.getDefiningOp<arith::AddIOp>();
    if (const std::optional<int64_t> number = getConstantIntValue(value); number && llvm::isInt<32>(*number)) {
      constant += *number;
    } else if (depth < deepest && ((sum && sum.hasNoSignedWrap()) || value.getDefiningOp<arith::ExtSIOp>())) {
      for (const Value part : value.getDefiningOp()->getOperands()) add(part, depth + 1);
    } else {
      terms.push_back(value);
    }
  }

  // Takes one of the terms out, if it is there.
  bool take(Value term) {
    auto* found = llvm::find_if(terms, [&](Value own) { return are_equal(own, term); });
    if (found == terms.end()) return false;
    terms.erase(found);
    return true;
  }

  int64_t constant = 0;
  SmallVector<Value> terms;
};

// Place `i` along an axis of a fragment or a loop depends on line `i + shift` of the fetched tile alone.
struct Lines {
  int axis = 0;
  int64_t shift = 0;

  bool operator==(const Lines&) const = default;
};

class Trail {
 public:
  Trail(tile::FetchOp fetch, int axis)
      : fetch_(fetch),
        axis_(axis),
        start_(fetch.getIndices()[fetch.getAxes()[axis]]),
        end_(bounds_of(fetch.getTensor(), fetch.getAxes()[axis]).high) {}

  bool ends_unseen() {
    for (Operation* user : users_of(fetch_.getTile())) {
      if (user != fetch_ && !isa<tile::RingOp>(user) && !enter(dyn_cast<tile::MmaOp>(user))) return false;
    }
    for (size_t next = 0; next < reached_.size(); ++next) {
      const Value fragment = (reached_.begin() + static_cast<std::ptrdiff_t>(next))->first;
      if (!llvm::all_of(users_of(fragment), [&](Operation* user) { return follow(user, fragment); })) return false;
    }
    return true;
  }

 private:
  bool reach(Value fragment, Lines lines) {
    Operation* alloc = fragment.getDefiningOp<tile::AllocOp>();
    return alloc && is_fragment(fragment) && outlives(start_, alloc) && outlives(end_, alloc) &&
           reached_.try_emplace(fragment, lines).first->second == lines;
  }

  bool enter(tile::MmaOp mma) {
    if (!mma || mma->getBlock() != fetch_->getBlock() || mma->isBeforeInBlock(fetch_)) return false;
    const bool is_b = root_of(mma.getB()) == fetch_.getTile();
    if (is_b == (root_of(mma.getA()) == fetch_.getTile())) return false;
    const MatrixView view = is_b ? MatrixView::of(mma.getB(), mma.getTransposeB() ? 1 : 0)
                                 : MatrixView::of(mma.getA(), mma.getTransposeA() ? 0 : 1);
    const Sum first(view.offsets[view.other_axis]);
    return view.other_axis == axis_ && first.terms.empty() && reach(mma.getC(), {is_b ? 1 : 0, first.constant});
  }

  bool follow(Operation* user, Value fragment) {
    if (auto mma = dyn_cast<tile::MmaOp>(user))
      return mma.getC() == fragment && llvm::count(mma->getOperands(), fragment) == 1;
    if (isa<tile::FillOp, tile::StoreOp, tile::MergeOp, tile::ClusterMergeOp>(user)) return true;
    auto load = dyn_cast<tile::LoadOp>(user);
    auto loop = user->getParentOfType<tile::ParallelOp>();
    if (!load || !loop || load.getMemory() != fragment) return false;
    const Lines held = reached_.lookup(fragment);
    const Sum index(load.getIndices()[held.axis]);
    if (index.terms.size() != 1 || !llvm::is_contained(loop.getBody()->getArguments(), index.terms[0])) return false;
    const Influence influence(load.getResult());
    return llvm::all_of(influence.ops, [&](Operation* op) {
      auto store = dyn_cast<tile::StoreOp>(op);
      if (!store) return is_arithmetic(op) || isa<math::MathDialect>(op->getDialect()) || isa<tile::ConvertOp>(op);
      auto is_influenced = [&](Value value) {
        return value == load.getResult() || influence.ops.contains(value.getDefiningOp());
      };
      return llvm::none_of(store.getIndices(), is_influenced) && !is_influenced(store.getMemory()) &&
             keeps_lines_apart(store, index.terms[0], held.shift + index.constant);
    });
  }

  // For a value that depends on line `step + shift`.
  bool keeps_lines_apart(tile::StoreOp store, Value step, int64_t shift) {
    const Sum start(start_);
    for (auto [number, value] : llvm::enumerate(store.getIndices())) {
      const int axis = static_cast<int>(number);
      Sum index(value);
      if (!index.take(step)) continue;
      if (!is_tensor(store.getMemory()))
        return index.terms.empty() && reach(store.getMemory(), {axis, shift - index.constant});
      if (llvm::all_of(start.terms, [&](Value term) { return index.take(term); }) && index.terms.empty() &&
          index.constant == start.constant + shift && are_equal(bounds_of(store.getMemory(), axis).high, end_))
        return true;
    }
    return false;
  }

  tile::FetchOp fetch_;
  int axis_;
  Value start_, end_;  // in the tensor
  llvm::MapVector<Value, Lines> reached_;
};

}  // namespace

void follow_edges(tile::KernelOp kernel) {
  for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel)) {
    if (fetch.getEngine() != tile::Engine::tma || fetch.getAxes().size() != 2 ||
        root_of(fetch.getTile()) != fetch.getTile())
      continue;
    for (const int axis : {0, 1}) {
      if (Trail(fetch, axis).ends_unseen()) fetch.setUnseen(fetch.getUnseen() | 1U << axis);
    }
  }
}

}  // namespace kiln::compiler
