// Where the schedule splits blocks, gives each part a range of the loop of gemms, and the rest of the block to the part
// that merges their sums.
// Needs: declarations hoisted, and the author's forms. Guarantees: what follows the loop runs once for each of the
// author's blocks.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/analysis/reduction.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void take_share(scf::ForOp loop, tile::PartOp part) {
  Builder builder(loop);
  const Int trips = max(builder(loop.getUpperBound()), 0), number = builder(part.getNumber());
  const Int count = builder(part.getCount()), given = builder(part.getLength());
  const Int length = builder(named(select(given > 0, given, (max(trips, 1) - 1) / count + 1), "length"));
  auto bound = [&](Int parts_before, StringRef name) {
    const Int trip = min(parts_before.wide() * length, trips);
    const Value promised = builder.promise((trips.value.getType().isInteger(32) ? trip.narrow() : trip).value, 1);
    set_range(promised, 0, facts_of(trips).high);
    return named(promised, name);
  };
  loop.setLowerBound(bound(number, "first_trip"));
  loop.setUpperBound(bound(number + 1, "end_trip"));
}

Value merge(Builder& builder, const Reduction& reduction, tile::PartOp part) {
  const Type truth = builder.getI1Type();
  if (schedule_of(part).merge_in_cluster) {
    // Sending saves two barriers of the cluster, but its room is lost to the rings.
    constexpr int most_sent_bytes = 24 << 10, barrier_bits = 64;
    const DType type = dtype_of(reduction.sums[0]);
    const int64_t others = (schedule_of(part).splits - 1) * reduction.part_size();
    const bool sent = others * bit_width(type) / 8 <= most_sent_bytes;
    const int64_t size = sent ? others + barrier_bits / bit_width(type) : reduction.part_size();
    const Value buffer = builder.alloc(type, {size}, /*shared=*/true, "parts");
    return builder.make<tile::ClusterMergeOp>(truth, reduction.sums, part.getNumber(), buffer, sent);
  }
  // A long first part of two expects the short one to be there.
  const Int expects_last =
      (builder(part.getLength()) > 0) & equal(builder(part.getCount()), 2) & equal(builder(part.getNumber()), 0);
  return builder.make<tile::MergeOp>(truth, reduction.sums, part.getNumber(), part.getCount(), part.getSlot(),
                                     expects_last);
}

}  // namespace

void split_reduction(tile::KernelOp kernel) {
  if (schedule_of(kernel).splits < 2) return;
  Reduction reduction = Reduction::of(kernel);
  if (!reduction.obstacle.empty()) {
    const Location where = reduction.loop ? reduction.loop.getLoc() : grid_of(kernel).getLoc();
    emitError(where, "the loop of gemms cannot be split, since " + reduction.obstacle).attachNote()
        << "help: leave splits out of the schedule";
    return;
  }
  scf::ForOp loop = reduction.loop;
  Builder builder(loop);
  auto part = builder.make<tile::PartOp>(SmallVector<Type>(4, builder.getI32Type()));
  for (const Value sums : reduction.sums) {
    if (clear_before(loop, sums)) continue;
    builder.branch(builder(part.getNumber()) > 0,
                   [&] { builder.make<tile::FillOp>(sums, builder.constant(dtype_of(sums), 0)); });
  }
  take_share(loop, part);

  builder.setInsertionPointAfter(loop);
  auto rest = builder.make<scf::IfOp>(named(merge(builder, reduction, part), "has_total"), /*withElseRegion=*/false);
  while (Operation* statement = rest->getNextNode()) statement->moveBefore(rest.thenYield());
}

}  // namespace kiln::compiler
