// The part of `convert-layouts` that splits a reduction into shuffles and a step across warps, and gives reductions,
// scans and sorts the shared memory through which their warps meet.
#include <mlir/IR/IRMapping.h>

#include <map>

#include "compiler/analysis/facts.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/sorting_network.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/support/attributes.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// A buffer with two halves, used in turn, saves the barrier after its reads, but lives as long as the kernel. So
// exchanges share such buffers, and get them only from a budget that costs no ring a stage.
class Buffers {
 public:
  explicit Buffers(tile::KernelOp kernel) : kernel_(kernel) {
    constexpr int beside_rings = 8 * 1024, alone = 32 * 1024;
    if (kernel->hasAttr(frugal_attribute)) return;
    budget_ = holds<tile::RingOp>(kernel) ? beside_rings : alone;
    const int64_t room = target_of(kernel).shared_per_block - plan_shared(kernel).bytes;
    if (room >= 0) budget_ = std::min(budget_, room);
  }

  // The halves lie along `axis`.
  Value get(Builder& builder, DType type, ArrayRef<int64_t> shape, int axis) {
    SmallVector<int64_t> doubled(shape);
    doubled[axis] *= 2;
    Value& buffer = alternating_[{type, doubled, axis}];
    if (buffer) return buffer;
    const int bytes = layout::Shared::choose(doubled, bit_width(type), static_cast<int>(shape.size()) - 1).bytes();
    if (bytes > budget_) return builder.alloc(type, shape, /*shared=*/true, "exchange");
    budget_ -= bytes;
    buffer = builder.alloc(type, doubled, /*shared=*/true, "exchange");
    buffer.getDefiningOp()->setAttr(alternates_attribute, builder.getUnitAttr());
    buffer.getDefiningOp()->moveBefore(grid_of(kernel_));
    return buffer;
  }

  // A row of at least `bytes` for each half. Ask for the largest first.
  Value of_bytes(Operation* user, int64_t bytes) {
    if (rows_) return rows_;
    Builder builder(user);
    const Value buffer = get(builder, u64, {1, llvm::divideCeilSigned(bytes, 8)}, 0);
    if (buffer.getDefiningOp()->hasAttr(alternates_attribute)) rows_ = buffer;
    return buffer;
  }

 private:
  tile::KernelOp kernel_;
  int64_t budget_ = 0;
  std::map<std::tuple<DType, SmallVector<int64_t>, int>, Value> alternating_;
  Value rows_;
};

// What a scan or a sort passes between threads at once.
int64_t exchanged_bytes(Operation* op) {
  if (auto scan = dyn_cast<tile::ScanOp>(op)) {
    const int64_t totals = Lines(*layout_of(scan.getTile()), static_cast<int>(scan.getAxis())).shared_segments();
    return totals * bits_of(scan.getTile()) / 8;
  }
  auto sort = dyn_cast<tile::SortKeysOp>(op);
  return sort ? int64_t{SortingNetwork(sort).exchanged} * llvm::sum_of(llvm::map_range(sort.getKeys(), bits_of)) / 8
              : 0;
}

Value combine(Builder& builder, tile::ReduceOp reduce, Value a, Value b) {
  if (!reduce.getCombiner()) return builder.combine(reduce.getKind(), dtype_of(reduce.getTo()), a, b);
  Block* body = reduce.getCombiner().getDefiningOp<tile::CombinerOp>().getBody();
  IRMapping values;
  values.map(body->getArguments(), ValueRange{a, b});
  for (Operation& op : body->without_terminator()) builder.clone(op, values);
  return values.lookupOrDefault(body->getTerminator()->getOperand(0));
}

void reduce_by_warps(tile::ReduceOp reduce, Buffers& buffers) {
  const Value from = reduce.getFrom(), to = reduce.getTo();
  const int axis = static_cast<int>(reduce.getAxis());
  const layout::Fragment& source = *layout_of(from);
  Builder builder(reduce);

  // Each warp's result, with the warps that share one counted along the axis.
  layout::Fragment partial = source;
  int warps = 1;
  std::erase_if(partial.reg, [&](const layout::Digit& digit) { return digit.axis == axis; });
  for (layout::Digit& digit : partial.lane) {
    if (digit.axis == axis) digit = {digit.extent};
  }
  for (layout::Digit& digit : partial.warp) {
    if (digit.axis == axis) digit.stride = std::exchange(warps, warps * digit.extent);
  }
  if (warps == 1 && layout::without_axis(source, axis) == *layout_of(to)) {
    builder.make<tile::WarpReduceOp>(reduce.getKind(), from, to, reduce.getCombiner(), axis);
    return reduce.erase();
  }
  SmallVector<int64_t> shape(shape_of(from));
  shape[axis] = warps;
  const Value parts = builder.alloc(dtype_of(from), shape, partial, name_of(to) + "_parts");
  builder.make<tile::WarpReduceOp>(reduce.getKind(), from, parts, reduce.getCombiner(), axis);
  const Value gathered = buffers.get(builder, dtype_of(from), shape, axis);
  Int first = builder.number(0);
  if (gathered.getDefiningOp()->hasAttr(alternates_attribute)) {
    const Value half = builder.make<tile::FlipOp>(builder.getI32Type(), gathered);
    set_range(half, 0, 1);
    first = builder(half) * warps;
  }
  auto publish = builder.parallel(shape, "publish the warps' results", [&](ValueRange at) {
    SmallVector<Value> indices(at);
    indices[axis] = first + at[axis];
    builder.make<tile::StoreOp>(builder.load(parts, at), gathered, indices);
  });
  set_layout(publish, partial);
  auto loop = builder.parallel(shape_of(to), "combine the warps' results", [&](ValueRange at) {
    Value result;
    for (int warp = 0; warp < warps; ++warp) {
      SmallVector<Value> indices(at.take_front(shape.size() - 1));
      indices.insert(indices.begin() + axis, first + warp);
      const Value part = builder.load(gathered, indices);
      result = result ? combine(builder, reduce, result, part) : part;
    }
    builder.make<tile::StoreOp>(result, to, at);
  });
  set_layout(loop, *layout_of(to));
  reduce.erase();
}

}  // namespace

void distribute_collectives(tile::KernelOp kernel) {
  if (!holds<tile::ReduceOp, tile::ScanOp, tile::SortKeysOp>(kernel)) return;
  Buffers buffers(kernel);
  for (const tile::ReduceOp reduce : collect<tile::ReduceOp>(kernel)) reduce_by_warps(reduce, buffers);
  std::multimap<int64_t, Operation*, std::greater<>> by_bytes;
  for (Operation* op : collect<Operation*>(kernel)) {
    if (const int64_t bytes = exchanged_bytes(op); bytes > 0) by_bytes.emplace(bytes, op);
  }
  for (const auto [bytes, op] : by_bytes) {
    const Value buffer = buffers.of_bytes(op, bytes);
    llvm::TypeSwitch<Operation*>(op).Case<tile::ScanOp, tile::SortKeysOp>(
        [&](auto typed) { typed.getBufferMutable().assign(buffer); });
  }
}

}  // namespace kiln::compiler
