// Rewrites the author's many forms into a few.
// Needs: a verified program. Guarantees: outside `tile.parallel`, only loads, copies of a window into a whole shared
// tile of its type, fills of whole fragments, gemms, reductions and merges touch memory; a reduction is between two
// whole fragments of one type.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Names each unnamed tile after the tensor that it is copied from or to, else by its kind.
void name_tiles(tile::KernelOp kernel) {
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    if (alloc.getTitle()) continue;
    std::string title = is_shared(alloc) ? "shared" : "fragment";
    for (Operation* user : alloc->getUsers()) {
      if (auto in = dyn_cast<tile::CopyInOp>(user)) title = name_of(in.getTensor()) + "_tile";
      if (auto out = dyn_cast<tile::CopyOutOp>(user)) title = name_of(out.getTensor()) + "_tile";
    }
    alloc.setTitle(title);
  }
}

bool is_whole_fragment(Value tile) { return is_fragment(tile) && root_of(tile) == tile; }

SmallVector<Value> window_indices(Builder& builder, ValueRange start, ValueRange at) {
  SmallVector<Value> indices(start);
  for (auto [index, step] : llvm::zip(MutableArrayRef(indices).take_back(at.size()), at)) index = builder(index) + step;
  return indices;
}

SmallVector<Value> reduced_indices(Builder& builder, ValueRange at, unsigned axis) {
  SmallVector<Value> indices(at);
  indices.erase(indices.begin() + axis);
  if (indices.empty()) indices.push_back(builder.number(0));
  return indices;
}

// A new fragment with the elements of `from` as a reduction into `type` sees them.
Value terms_of(Builder& builder, Value from, DType type) {
  const DType wide = is_float(type) && bit_width(type) < 32 ? f32 : type;
  const Value terms = builder.alloc(wide, shape_of(from), /*shared=*/false, "terms");
  builder.parallel(shape_of(from), "convert " + name_of(from), [&](ValueRange at) {
    builder.make<tile::StoreOp>(builder.convert(builder.load(from, at, type), type, wide), terms, at);
  });
  return terms;
}

Value reduce(Builder& builder, tile::Reduction kind, Value from, ArrayRef<int64_t> shape, unsigned axis) {
  const Value result = builder.alloc(dtype_of(from), shape, /*shared=*/false, "reduced");
  builder.make<tile::ReduceOp>(kind, from, result, axis);
  return result;
}

bool rewrite(Builder& builder, tile::ReduceOp op) {
  const DType type = dtype_of(op.getTo());
  const bool usable =
      is_whole_fragment(op.getFrom()) && dtype_of(op.getFrom()) == type && !(is_float(type) && bit_width(type) < 32);
  if (usable && is_whole_fragment(op.getTo()) && op.getTo() != op.getFrom()) return false;
  const Value terms = usable ? op.getFrom() : terms_of(builder, op.getFrom(), type);
  builder.copy(reduce(builder, op.getKind(), terms, shape_of(op.getTo()), op.getAxis()), op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::ArgmaxOp op) {
  const unsigned axis = op.getAxis();
  const ArrayRef<int64_t> shape = shape_of(op.getFrom()), rest = shape_of(op.getTo());
  const Value terms = terms_of(builder, op.getFrom(), dtype_of(op.getTo()));
  const Value peak = reduce(builder, tile::Reduction::max, terms, rest, axis);
  const Value places = builder.alloc(i32, shape, /*shared=*/false, "places");
  builder.parallel(shape, "mark the maxima", [&](ValueRange at) {
    const Value term = builder.load(terms, at), most = builder.load(peak, reduced_indices(builder, at, axis));
    const Value hit = is_float(dtype_of(terms)) ? builder.fold<arith::CmpFOp>(arith::CmpFPredicate::OEQ, term, most)
                                                : builder.fold<arith::CmpIOp>(arith::CmpIPredicate::eq, term, most);
    builder.make<tile::StoreOp>(select(builder(hit), at[axis], shape[axis]), places, at);
  });
  const Value first = reduce(builder, tile::Reduction::min, places, rest, axis);
  builder.copy(peak, op.getTo());
  builder.parallel(rest, "store the places", [&](ValueRange at) {
    const Int place = builder(builder.load(first, at));
    builder.make<tile::StoreOp>(builder.convert(select(place < shape[axis], place, 0), i32, dtype_of(op.getWhere())),
                                op.getWhere(), at);
  });
  return true;
}

// Each round adds the sum that ends `distance` earlier, and doubles the distance.
bool rewrite(Builder& builder, tile::CumsumOp op) {
  const unsigned axis = op.getAxis();
  const ArrayRef<int64_t> shape = shape_of(op.getFrom());
  const Value sums = terms_of(builder, op.getFrom(), dtype_of(op.getTo()));
  const DType type = dtype_of(sums);
  builder.repeat(static_cast<int>(llvm::Log2_64_Ceil(shape[axis])), 1, 1, "round", [&](Int round) {
    const Int distance = builder.number(1) << round;
    const Value before = builder.alloc(type, shape, /*shared=*/true, "earlier_sums");
    builder.copy(sums, before);
    builder.parallel(shape, "add earlier sums", [&](ValueRange at) {
      SmallVector<Value> earlier(at);
      earlier[axis] = max(builder(at[axis]) - distance, 0);
      const Value own = builder.load(sums, at),
                  sum = builder.combine(tile::Reduction::sum, type, builder.load(before, earlier), own);
      builder.make<tile::StoreOp>(builder.make<arith::SelectOp>(builder(at[axis]) >= distance, sum, own), sums, at);
    });
  });
  builder.copy(sums, op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::CopyInOp op) {
  const Value tile = op.getTile(), tensor = op.getTensor();
  if (is_shared(tile) && root_of(tile) == tile && dtype_of(tile) == dtype_of(tensor)) {
    const int rank = tile::rank_of(tensor.getType());
    builder.make<tile::FetchOp>(tensor, op.getIndices(), tile, /*once=*/Value(),
                                llvm::to_vector(llvm::seq(rank - tile::rank_of(tile.getType()), rank)), IntegerAttr(),
                                IntegerAttr(), IntegerAttr());
    return true;
  }
  builder.parallel(shape_of(tile), "copy " + name_of(tensor) + " to " + name_of(tile), [&](ValueRange at) {
    builder.make<tile::StoreOp>(builder.load(tensor, window_indices(builder, op.getIndices(), at), dtype_of(tile)),
                                tile, at);
  });
  return true;
}

bool rewrite(Builder& builder, tile::CopyOutOp op) {
  const Value tile = op.getTile(), tensor = op.getTensor();
  builder.parallel(shape_of(tile), "copy " + name_of(tile) + " to " + name_of(tensor), [&](ValueRange at) {
    const Value element = builder.load(tile, at, dtype_of(tensor));
    builder.make<tile::StoreOp>(element, tensor, window_indices(builder, op.getIndices(), at));
  });
  return true;
}

bool rewrite(Builder& builder, tile::CopyOp op) {
  Value from = op.getFrom();
  if (root_of(from) == root_of(op.getTo())) {
    const Value held = builder.alloc(dtype_of(from), shape_of(from), /*shared=*/false, "held");
    builder.copy(std::exchange(from, held), held);
  }
  builder.copy(from, op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::FillOp op) {
  if (is_whole_fragment(op.getTile())) return false;
  builder.parallel(shape_of(op.getTile()), "fill " + name_of(op.getTile()),
                   [&](ValueRange at) { builder.make<tile::StoreOp>(op.getValue(), op.getTile(), at); });
  return true;
}

// A statement with effects is done once for the block: it becomes a parallel loop of one iteration.
bool do_once(Builder& builder, Operation* op) {
  if (op->getParentOfType<tile::ParallelOp>()) return false;
  if (is_ordering_atomic(op)) op->setAttr(ordering_attribute, builder.getUnitAttr());
  Value result = op->use_empty() ? Value() : op->getResult(0);
  const Value slot = result ? builder.alloc(dtype_of(result), {1}, /*shared=*/true, "broadcast") : Value();
  builder.parallel({1}, op->getName().stripDialect() + ", once for the block", [&](ValueRange at) {
    Operation* copy = builder.clone(*op);
    if (slot) builder.make<tile::StoreOp>(copy->getResult(0), slot, at);
  });
  if (slot) result.replaceAllUsesWith(builder.load(slot, {builder.number(0)}));
  return true;
}

}  // namespace

void normalize(tile::KernelOp kernel) {
  name_tiles(kernel);
  for (Operation* op : collect<Operation*>(kernel)) {
    if (op == kernel) continue;
    Builder builder(op);
    const bool replaced = llvm::TypeSwitch<Operation*, bool>(op)
                              .Case<tile::ReduceOp, tile::ArgmaxOp, tile::CumsumOp, tile::CopyInOp, tile::CopyOutOp,
                                    tile::CopyOp, tile::FillOp>([&](auto typed) { return rewrite(builder, typed); })
                              .Case<tile::StoreOp, tile::AtomicOp, tile::PrintOp, tile::AssertOp, tile::InlineOp>(
                                  [&](Operation* statement) { return do_once(builder, statement); })
                              .Default(false);
    if (replaced) op->erase();
  }
}

}  // namespace kiln::compiler
