// The part of `normalize` that brings the operations along an axis onto whole fragments.
#include "compiler/passes/collectives/collectives.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_whole_fragment(Value tile) { return is_fragment(tile) && root_of(tile) == tile; }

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

}  // namespace

bool rewrite_collective(Builder& builder, Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<tile::ReduceOp, tile::ArgmaxOp, tile::CumsumOp>([&](auto typed) { return rewrite(builder, typed); })
      .Default(false);
}

}  // namespace kiln::compiler
