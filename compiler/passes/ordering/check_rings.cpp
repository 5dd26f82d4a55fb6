// Verifies the order of the steps of each handed ring, since a wrong one hangs the GPU.
// Needs: releases sunk. Guarantees: on every path the producer fills a slot between an acquire and a commit, and the
// consumer reads one between a wait and a release, and holds no more than there are.
#include <set>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Whether `condition` is spelt as `low < high`.
bool says_less(Value condition, Value low, Value high) {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test) return false;
  auto has = [&](arith::CmpIPredicate predicate, Value left, Value right) {
    return test.getPredicate() == predicate && isEqualConstantIntOrValue(test.getLhs(), left) &&
           isEqualConstantIntOrValue(test.getRhs(), right);
  };
  return has(arith::CmpIPredicate::slt, low, high) || has(arith::CmpIPredicate::sgt, high, low);
}

// Follows one role through all of its paths.
class Checker {
 public:
  Checker(tile::RingOp ring, bool fills) : ring_(ring), fills_(fills) {}

  void check(Region& role) {
    if (llvm::any_of(follow(role, {Path()}), [](const Path& path) { return path.held != 0; }))
      fail(role.getParentOp(), "ends with a slot still held");
  }

 private:
  // A release may lag by one trip, so a path knows whether the loop that it last entered or left has had one.
  struct Path {
    int held = 0;
    Operation* loop = nullptr;
    bool has_run = false;

    auto operator<=>(const Path&) const = default;
  };
  using Paths = std::set<Path>;

  Paths follow(Region& region, Paths paths) {
    for (Operation& op : region.getOps()) {
      if (!has_failed_ && concerns(&op)) paths = follow(&op, paths);
    }
    return paths;
  }

  bool concerns(Operation* op) {
    return llvm::any_of(effects_of(op), [&](const Effect& effect) {
      return effect.root == ring_ || llvm::is_contained(ring_.getTiles(), effect.root);
    });
  }

  Paths follow(Operation* op, const Paths& paths) {
    if (isa<tile::AcquireOp, tile::CommitOp, tile::WaitOp, tile::ReleaseOp>(op)) return step(op, paths);
    const bool has_steps = touches(effects_of(op), ring_);
    if (auto branch = dyn_cast<scf::IfOp>(op)) return follow_branch(branch, paths);
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && has_steps) return follow_loop(loop, paths);
    if (auto loop = dyn_cast<scf::WhileOp>(op); loop && has_steps) {
      return repeat(follow(loop.getBefore(), paths),
                    [&](const Paths& from) { return follow(loop.getBefore(), follow(loop.getAfter(), from)); });
    }
    if (llvm::any_of(paths, [](const Path& path) { return path.held == 0; }))
      fail(op, "uses a tile without holding its slot");
    return paths;
  }

  Paths step(Operation* op, const Paths& paths) {
    if (isa<tile::AcquireOp, tile::CommitOp>(op) != fills_) fail(op, "takes a step of the other role");
    Paths after;
    for (Path path : paths) {
      path.held += isa<tile::AcquireOp, tile::WaitOp>(op) ? 1 : -1;
      if (path.held < 0) fail(op, "gives up a slot that it does not hold");
      if (path.held > (fills_ ? 1 : static_cast<int>(ring_.getStages()))) fail(op, "holds too many slots");
      after.insert(path);
    }
    return after;
  }

  Paths follow_branch(scf::IfOp branch, const Paths& paths) {
    Paths taken, passed;
    for (const Path& path : paths) {
      auto loop = dyn_cast_if_present<scf::ForOp>(path.loop);
      const bool asks = loop && says_less(branch.getCondition(), loop.getLowerBound(),
                                          loop->isAncestor(branch) ? loop.getInductionVar() : loop.getUpperBound());
      if (!asks || path.has_run) taken.insert(path);
      if (!asks || !path.has_run) passed.insert(path);
    }
    Paths after = follow(branch.getThenRegion(), taken);
    after.merge(follow(branch.getElseRegion(), passed));
    return after;
  }

  Paths follow_loop(scf::ForOp loop, const Paths& paths) {
    auto marked = [&](const Paths& from, bool has_run) {
      Paths to;
      for (const Path& path : from) to.insert({path.held, loop, has_run});
      return to;
    };
    auto trip = [&](const Paths& from) { return marked(follow(loop.getRegion(), from), true); };
    const Facts first = facts_of(loop.getLowerBound()), end = facts_of(loop.getUpperBound());
    Paths after = first.low < end.high ? trip(marked(paths, false)) : Paths();
    if (facts_of(loop.getInductionVar()).high > first.low) after = repeat(after, trip);
    if (first.high >= end.low) after.merge(marked(paths, false));
    return after;
  }

  // Adds the paths after any number of further trips. A count that drifts soon fails.
  Paths repeat(Paths paths, function_ref<Paths(const Paths&)> trip) {
    for (std::size_t known = 0; !has_failed_ && std::exchange(known, paths.size()) < paths.size();)
      paths.merge(trip(paths));
    return paths;
  }

  void fail(Operation* op, StringRef what) {
    if (std::exchange(has_failed_, true)) return;
    op->emitOpError() << "breaks the protocol of the ring of " << name_of(ring_.getTiles().front()) << ": the "
                      << (fills_ ? "producer " : "consumer ") << what;
  }

  tile::RingOp ring_;
  bool fills_, has_failed_ = false;
};

}  // namespace

void check_rings(tile::KernelOp kernel) {
  for (tile::RolesOp roles : collect<tile::RolesOp>(kernel)) {
    for (tile::RingOp ring : collect<tile::RingOp>(kernel)) {
      if (!ring.getHanded()) continue;
      Checker(ring, /*fills=*/true).check(roles.getProducer());
      Checker(ring, /*fills=*/false).check(roles.getConsumer());
    }
  }
}

}  // namespace kiln::compiler
