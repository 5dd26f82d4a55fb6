// The part of `convert-layouts` that splits a reduction into shuffles and a step across warps.
#include "compiler/passes/collectives/collectives.h"
#include "compiler/support/attributes.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void reduce_by_warps(tile::ReduceOp reduce) {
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
    builder.make<tile::WarpReduceOp>(reduce.getKind(), from, to, axis);
    return reduce.erase();
  }
  SmallVector<int64_t> shape(shape_of(from));
  shape[axis] = warps;
  const Value parts = builder.alloc(dtype_of(from), shape, partial, name_of(to) + "_parts");
  builder.make<tile::WarpReduceOp>(reduce.getKind(), from, parts, axis);
  const Value gathered = builder.alloc(dtype_of(parts), shape, /*shared=*/true, name_of(parts) + "_shared");
  set_layout(builder.copy(parts, gathered), *layout_of(parts));
  auto loop = builder.parallel(shape_of(to), "combine the warps' results", [&](ValueRange at) {
    Value result;
    for (int warp = 0; warp < warps; ++warp) {
      SmallVector<Value> indices(at.take_front(shape.size() - 1));
      indices.insert(indices.begin() + axis, builder.number(warp));
      const Value part = builder.load(gathered, indices);
      result = result ? builder.combine(reduce.getKind(), dtype_of(to), result, part) : part;
    }
    builder.make<tile::StoreOp>(result, to, at);
  });
  set_layout(loop, *layout_of(to));
  reduce.erase();
}

}  // namespace

void distribute_collectives(tile::KernelOp kernel) {
  for (const tile::ReduceOp reduce : collect<tile::ReduceOp>(kernel)) reduce_by_warps(reduce);
}

}  // namespace kiln::compiler
