// Chooses an engine for each fetch, and gives tiles whose loads may run ahead a ring.
// Needs: gathers found. Guarantees: a ring's tiles are declared before the grid, as are those that are handed back.
// Around the loads into a slot of a handed ring stand an acquire and a commit, and around the reads of what they
// brought a wait and a release.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int warpgroup = 128, most_consumers = 512;

// Neighbouring loads that fill a tile, and the first and last statement of their block that read what they brought.
struct Site {
  Operation *begin = nullptr, *end = nullptr;
  Operation *first = nullptr, *last = nullptr;

  // The statement of its block that `op` is in, if that comes after the loads.
  Operation* later_statement(Operation* op) const {
    Operation* statement = end->getBlock()->findAncestorOpInBlock(*op);
    return statement && end->isBeforeInBlock(statement) ? statement : nullptr;
  }
};

// Nothing unless the pieces of each site are apart, and leave nothing of what the tile held before.
std::optional<SmallVector<Site>> fillings_of(Value tile, ArrayRef<Load> loads) {
  SmallVector<Site> sites;
  while (!loads.empty()) {
    size_t count = 1;
    while (count < loads.size() && loads[count].op->getPrevNode() == loads[count - 1].op) ++count;
    int64_t elements = 0;
    for (auto [number, load] : llvm::enumerate(loads.take_front(count))) {
      if (!llvm::all_of(loads.take_front(number), [&](const Load& other) { return load.is_apart_from(other); }))
        return std::nullopt;
      elements += load.elements();
    }
    const bool is_fresh = sites.empty() && count == loads.size() && tile.getParentBlock() == loads[0].op->getBlock();
    if (elements < llvm::product_of(shape_of(tile)) && !is_fresh) return std::nullopt;
    sites.push_back({loads[0].op, loads[count - 1].op});
    loads = loads.drop_front(count);
  }
  return sites;
}

// The sites of a tile, if each use of it follows one of them in that one's block, and no site lies among another's
// uses.
std::optional<SmallVector<Site>> sites_of(Value tile, ArrayRef<Load> loads) {
  auto sites = fillings_of(tile, loads);
  if (!sites) return std::nullopt;
  for (Operation* user : users_of(tile)) {
    if (const auto load = Load::of(statement_of(user)); load && load->tile == tile) continue;
    const auto site = llvm::find_if(llvm::reverse(*sites), [&](const Site& own) { return own.later_statement(user); });
    if (site == sites->rend()) return std::nullopt;
    Operation* statement = site->later_statement(user);
    if (!site->first || statement->isBeforeInBlock(site->first)) site->first = statement;
    if (!site->last || site->last->isBeforeInBlock(statement)) site->last = statement;
  }
  for (const Site& site : *sites) {
    if (!site.first) return std::nullopt;
    for (const Load& other : loads) {
      Operation* statement = site.later_statement(other.op);
      if (statement && !site.last->isBeforeInBlock(statement)) return std::nullopt;
    }
  }
  return sites;
}

struct Candidate {
  SmallVector<Value> tiles;
  SmallVector<Site> sites;  // for several tiles, the loads and the uses of all
  int stages = 0;           // 0 outside pipelined loops
};

// Whether any statement from one of two up to the other is such an op.
template <typename... Ops>
bool lies_between(Operation* from, Operation* to) {
  if (to->isBeforeInBlock(from)) std::swap(from, to);
  return std::any_of(from->getIterator(), to->getIterator(), [](Operation& op) { return holds<Ops...>(&op); });
}

// Tiles share a ring if they are loaded together, and either no gemm could start on one before the other is needed, or
// they feed one run of gemms.
bool join(Candidate& ring, const Candidate& next) {
  if (ring.stages != next.stages || ring.sites.size() != next.sites.size()) return false;
  for (auto [mine, theirs] : llvm::zip(ring.sites, next.sites)) {
    if (mine.later_statement(theirs.begin) != theirs.begin) return false;
    for (Operation* op = mine.end->getNextNode(); op != theirs.begin; op = op->getNextNode()) {
      if ((op->getNumRegions() > 0 && !Load::of(op)) || isa<tile::MmaOp>(op) || op == mine.first) return false;
    }
    const bool feed_one_run = mine.last == theirs.last && !lies_between<tile::ParallelOp>(mine.first, theirs.first);
    if (mine.first->isBeforeInBlock(theirs.end) ||
        (lies_between<tile::MmaOp>(mine.first, theirs.first) && !feed_one_run) ||
        lies_between<tile::FetchOp>(mine.first, theirs.first))
      return false;
  }
  ring.tiles.push_back(next.tiles.front());
  for (auto [mine, theirs] : llvm::zip(ring.sites, next.sites)) {
    mine.end = theirs.end;
    if (theirs.first->isBeforeInBlock(mine.first)) mine.first = theirs.first;
    if (mine.last->isBeforeInBlock(theirs.last)) mine.last = theirs.last;
  }
  return true;
}

using LoadsByTile = llvm::MapVector<Value, SmallVector<Load>>;

void try_tma(tile::FetchOp fetch) {
  const Transfer transfer = Transfer::of(fetch);
  if (transfer.obstacle_to_tma().empty() &&
      decide(fetch, [&](Builder& at) { return transfer.tma_condition(at, /*store=*/false); }) != false)
    fetch.setEngine(tile::Engine::tma);
}

void hand_over(tile::KernelOp kernel, const Candidate& candidate) {
  // Outside pipelined loops, a second slot lets the next block's load start early, if there is room for it.
  tile::RingOp ring = declare_ring(kernel, candidate.tiles, std::max(candidate.stages, 2), /*handed=*/true);
  ring.setSpare(candidate.stages == 0);
  for (const Site& site : candidate.sites) {
    Builder(site.begin).make<tile::AcquireOp>(ring);
    Builder(site.first).make<tile::WaitOp>(ring);
    Builder builder(site.end);
    builder.setInsertionPointAfter(site.end);
    builder.make<tile::CommitOp>(ring);
    builder.setLoc(without_name(site.last->getLoc()));
    builder.setInsertionPointAfter(site.last);
    builder.make<tile::ReleaseOp>(ring);
  }
}

void form_handed_rings(tile::KernelOp kernel, const LoadsByTile& by_tile) {
  SmallVector<Candidate> rings;
  llvm::SetVector<Operation*> needed;
  for (const auto& [tile, loads] : by_tile) {
    const auto sites = sites_of(tile, loads);
    if (!sites) continue;
    Candidate candidate{{tile}, *sites};
    llvm::SetVector<Operation*> own;
    const bool is_possible = llvm::all_of(loads, [&](const Load& load) {
      const scf::ForOp loop = pipeline_around(load.op);
      candidate.stages = std::max(candidate.stages, loop ? stages_of(loop) : 0);
      const std::string obstacle = obstacle_to_producer(load, own);
      if (!obstacle.empty()) explain(load.op, obstacle);
      return obstacle.empty();
    });
    if (!is_possible) continue;
    needed.insert_range(own);
    if (llvm::none_of(rings, [&](Candidate& ring) { return join(ring, candidate); })) rings.push_back(candidate);
  }
  if (llvm::all_of(rings, [](const Candidate& ring) { return ring.stages == 0; })) return;

  for (Operation* op : needed) {
    if (auto fetch = dyn_cast<tile::FetchOp>(op)) try_tma(fetch);
    auto read = dyn_cast<tile::LoadOp>(op);
    if (!read || is_tensor(read.getMemory())) continue;
    read.getMemory().getDefiningOp()->moveBefore(grid_of(kernel));
    read.getMemory().getDefiningOp()->setAttr(handed_back_attribute, UnitAttr::get(kernel.getContext()));
  }
  for (const Candidate& candidate : rings) hand_over(kernel, candidate);
}

// Gives each site a tile of its own, so that each loop can have its own ring. Their memory is shared all the same.
void separate(Value tile, ArrayRef<Site> sites) {
  for (Site site : sites.drop_front()) {
    Builder builder(site.begin);
    const Value own = builder.clone(*tile.getDefiningOp())->getResult(0);
    tile.replaceUsesWithIf(own, [&](OpOperand& use) {
      Operation* statement = site.begin->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return statement && !statement->isBeforeInBlock(site.begin) && !site.last->isBeforeInBlock(statement);
    });
  }
}

void form_counted_rings(tile::KernelOp kernel, const LoadsByTile& by_tile) {
  llvm::MapVector<Operation*, llvm::SetVector<Value>> by_loop;
  for (const auto& [tile, loads] : by_tile) {
    if (ring_of(tile)) continue;
    auto sites = sites_of(tile, loads);
    if (sites && sites->size() > 1 && llvm::any_of(tile.getUsers(), llvm::IsaPred<tile::SliceOp>)) sites.reset();
    if (!sites) {
      for (const Load& load : loads) {
        explain(load.op, name_of(tile) +
                             " must keep what it held before; help: declare it in the loop, and load all of it before "
                             "its first use");
      }
      continue;
    }
    separate(tile, *sites);
    for (const Site& site : *sites) {
      scf::ForOp loop = pipeline_around(site.begin);
      auto runs_ahead = [&](Operation& op) {
        if (Load::of(&op)->engine() != tile::Engine::async) return false;
        const std::string obstacle = obstacle_to_lookahead(&op, loop);
        if (!obstacle.empty()) explain(&op, obstacle);
        return obstacle.empty();
      };
      if (loop && std::all_of(site.begin->getIterator(), std::next(site.end->getIterator()), runs_ahead))
        by_loop[loop].insert(Load::of(site.begin)->tile);
    }
  }
  for (const auto& [loop, tiles] : by_loop)
    declare_ring(kernel, tiles.getArrayRef(), stages_of(cast<scf::ForOp>(loop)), /*handed=*/false);
}

}  // namespace

void form_rings(tile::KernelOp kernel) {
  const Target target = target_of(kernel);
  LoadsByTile by_tile;
  bool pipelines = false;
  for (const Load& load : loads_in(kernel)) {
    by_tile[load.tile].push_back(load);
    pipelines |= pipeline_around(load.op) != nullptr;
    auto fetch = dyn_cast<tile::FetchOp>(load.op);
    if (fetch && target.has_async_copy() && Transfer::of(fetch).async_run() > 0) fetch.setEngine(tile::Engine::async);
  }
  if (kernel->hasAttr(frugal_attribute)) return;
  const int threads = threads_of(kernel);
  if (pipelines && target.has_tma && threads % warpgroup == 0 && threads <= most_consumers)
    form_handed_rings(kernel, by_tile);
  form_counted_rings(kernel, by_tile);
}

}  // namespace kiln::compiler
