// Chooses an engine for each fetch, and gives tiles whose loads may run ahead a ring.
// Needs: instructions selected. Guarantees: a ring's tiles are declared before the grid. Around each fetch into a
// handed ring stand an acquire and a commit, and around the reads of what it brought a wait and a release.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int warpgroup = 128, most_consumers = 512;

// A fetch, and the first and last statement of its block that read what it brought.
struct Site {
  tile::FetchOp fetch;
  Operation *first = nullptr, *last = nullptr;
};

// The sites of a tile, if each use of it follows one of them in that one's block, and no site lies among another's
// uses.
std::optional<SmallVector<Site>> sites_of(Value tile, ArrayRef<tile::FetchOp> fetches) {
  SmallVector<Site> sites = llvm::map_to_vector(fetches, [](tile::FetchOp fetch) { return Site{fetch}; });
  for (Operation* user : users_of(tile)) {
    if (isa<tile::FetchOp>(user)) continue;
    auto follows = [&](const Site& site) {
      Operation* statement = site.fetch->getBlock()->findAncestorOpInBlock(*user);
      return statement && site.fetch->isBeforeInBlock(statement);
    };
    const auto site = llvm::find_if(llvm::reverse(sites), follows);
    if (site == sites.rend()) return std::nullopt;
    Operation* statement = site->fetch->getBlock()->findAncestorOpInBlock(*user);
    if (!site->first || statement->isBeforeInBlock(site->first)) site->first = statement;
    if (!site->last || site->last->isBeforeInBlock(statement)) site->last = statement;
  }
  for (const Site& site : sites) {
    if (!site.first) return std::nullopt;
    for (tile::FetchOp other : fetches) {
      Operation* statement = site.fetch->getBlock()->findAncestorOpInBlock(*other);
      if (statement && site.fetch->isBeforeInBlock(statement) && !site.last->isBeforeInBlock(statement))
        return std::nullopt;
    }
  }
  return sites;
}

struct Candidate {
  SmallVector<Value> tiles;
  SmallVector<Site> sites;  // for several tiles, the first fetch and the uses of all
  SmallVector<Operation*> last_fetches;
  int stages = 0;  // 0 outside pipelined loops
};

// Tiles share a ring if they are fetched together and no gemm could start on one before the other is needed.
bool join(Candidate& ring, const Candidate& next) {
  if (ring.stages != next.stages || ring.sites.size() != next.sites.size()) return false;
  for (auto [mine, end, theirs] : llvm::zip(ring.sites, ring.last_fetches, next.sites)) {
    if (end->getBlock() != theirs.fetch->getBlock() || !end->isBeforeInBlock(theirs.fetch)) return false;
    for (Operation* op = end; op != theirs.fetch; op = op->getNextNode()) {
      if (op->getNumRegions() > 0 || isa<tile::MmaOp>(op) || op == mine.first) return false;
    }
    auto [from, to] = std::pair(mine.first, theirs.first);
    if (to->isBeforeInBlock(from)) std::swap(from, to);
    for (Operation* op = from; op != to; op = op->getNextNode()) {
      if (holds<tile::MmaOp, tile::FetchOp>(op)) return false;
    }
  }
  ring.tiles.push_back(next.tiles.front());
  for (auto [mine, end, theirs] : llvm::zip(ring.sites, ring.last_fetches, next.sites)) {
    end = theirs.fetch;
    if (theirs.first->isBeforeInBlock(mine.first)) mine.first = theirs.first;
    if (mine.last->isBeforeInBlock(theirs.last)) mine.last = theirs.last;
  }
  return true;
}

using FetchesByTile = llvm::MapVector<Value, SmallVector<tile::FetchOp>>;

void form_handed_rings(tile::KernelOp kernel, const FetchesByTile& by_tile) {
  SmallVector<Candidate> rings;
  for (const auto& [tile, fetches] : by_tile) {
    const auto sites = sites_of(tile, fetches);
    if (!sites) continue;
    Candidate candidate{{tile}, *sites};
    for (tile::FetchOp fetch : fetches) {
      llvm::SetVector<Operation*> needed;
      const scf::ForOp loop = pipeline_around(fetch);
      if (const std::string obstacle = obstacle_to_producer(fetch, needed); !obstacle.empty()) {
        if (loop) remark(fetch, "this copy is not left to producer warps: " + obstacle);
        break;
      }
      candidate.last_fetches.push_back(fetch);
      candidate.stages = std::max(candidate.stages, loop ? stages_of(loop) : 0);
    }
    if (candidate.last_fetches.size() != fetches.size()) continue;
    if (llvm::none_of(rings, [&](Candidate& ring) { return join(ring, candidate); })) rings.push_back(candidate);
  }
  if (llvm::all_of(rings, [](const Candidate& ring) { return ring.stages == 0; })) return;

  for (const Candidate& candidate : rings) {
    // Outside pipelined loops, a second slot lets the next block's load start early, if there is room for it.
    tile::RingOp ring = declare_ring(kernel, candidate.tiles, std::max(candidate.stages, 2), /*handed=*/true);
    ring.setSpare(candidate.stages == 0);
    for (auto [site, end] : llvm::zip(candidate.sites, candidate.last_fetches)) {
      Builder(site.fetch).make<tile::AcquireOp>(ring);
      Builder(site.first).make<tile::WaitOp>(ring);
      Builder builder(end);
      builder.setInsertionPointAfter(end);
      builder.make<tile::CommitOp>(ring);
      builder.setLoc(without_name(site.last->getLoc()));
      builder.setInsertionPointAfter(site.last);
      builder.make<tile::ReleaseOp>(ring);
    }
    for (const Value tile : candidate.tiles) {
      for (tile::FetchOp fetch : by_tile.lookup(tile)) {
        const Transfer transfer = Transfer::of(fetch);
        if (transfer.suits_tma() &&
            decide(fetch, [&](Builder& at) { return transfer.tma_condition(at, /*store=*/false); }) != false) {
          fetch.setEngine(tile::Engine::tma);
        } else {
          remark(fetch,
                 "this copy cannot use TMA, which needs an argument with 16-byte-aligned rows along the tile's own");
        }
      }
    }
  }
}

// Gives each fetch a tile of its own, so that each loop can have its own ring. Their memory is shared all the same.
void separate(Value tile, ArrayRef<Site> sites) {
  for (Site site : sites.drop_front()) {
    Builder builder(site.fetch);
    const Value own = builder.clone(*tile.getDefiningOp())->getResult(0);
    tile.replaceUsesWithIf(own, [&](OpOperand& use) {
      Operation* statement = site.fetch->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return statement && !statement->isBeforeInBlock(site.fetch) && !site.last->isBeforeInBlock(statement);
    });
  }
}

void form_counted_rings(tile::KernelOp kernel, const FetchesByTile& by_tile) {
  llvm::MapVector<Operation*, SmallVector<Value>> by_loop;
  for (const auto& [tile, fetches] : by_tile) {
    if (ring_of(tile)) continue;
    auto sites = sites_of(tile, fetches);
    if (sites && sites->size() > 1 && llvm::any_of(tile.getUsers(), llvm::IsaPred<tile::SliceOp>)) sites.reset();
    if (sites) separate(tile, *sites);
    for (tile::FetchOp fetch : fetches) {
      scf::ForOp loop = pipeline_around(fetch);
      if (!loop || fetch.getEngine() != tile::Engine::async) continue;
      const std::string obstacle =
          sites ? obstacle_to_lookahead(fetch, loop) : name_of(tile) + " is also used before it or after the loop";
      if (obstacle.empty()) {
        by_loop[loop].push_back(fetch.getTile());
      } else {
        remark(fetch, "this copy does not run ahead in a ring: " + obstacle);
      }
    }
  }
  for (const auto& [loop, tiles] : by_loop)
    declare_ring(kernel, tiles, stages_of(cast<scf::ForOp>(loop)), /*handed=*/false);
}

}  // namespace

void form_rings(tile::KernelOp kernel) {
  const Target target = target_of(kernel);
  FetchesByTile by_tile;
  bool pipelines = false;
  for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel)) {
    by_tile[fetch.getTile()].push_back(fetch);
    pipelines |= pipeline_around(fetch) != nullptr;
    if (target.has_async_copy() && Transfer::of(fetch).async_run() > 0) fetch.setEngine(tile::Engine::async);
  }
  if (kernel->hasAttr(frugal_attribute)) return;
  const int threads = threads_of(kernel);
  if (pipelines && target.has_tma && threads % warpgroup == 0 && threads <= most_consumers)
    form_handed_rings(kernel, by_tile);
  form_counted_rings(kernel, by_tile);
}

}  // namespace kiln::compiler
