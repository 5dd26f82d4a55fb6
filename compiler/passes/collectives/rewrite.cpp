// The part of `normalize` that brings the operations along an axis onto whole fragments.
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/collectives/sort_key.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_whole_fragment(Value tile) { return is_fragment(tile) && root_of(tile) == tile; }

DType widened(DType type) { return is_float(type) && bit_width(type) < 32 ? f32 : type; }

// A new fragment of `wide` with the elements of `from`, converted to `type` on the way.
Value terms_of(Builder& builder, Value from, DType type, DType wide) {
  const Value terms = builder.alloc(wide, shape_of(from), /*shared=*/false, "terms");
  builder.parallel(shape_of(from), "convert " + name_of(from), [&](ValueRange at) {
    builder.make<tile::StoreOp>(builder.convert(builder.load(from, at, type), type, wide), terms, at);
  });
  return terms;
}

Value reduce(Builder& builder, tile::Reduction kind, Value from, ArrayRef<int64_t> shape, unsigned axis,
             Value combiner = {}) {
  const Value result = builder.alloc(dtype_of(from), shape, /*shared=*/false, "reduced");
  builder.make<tile::ReduceOp>(kind, from, result, combiner, axis);
  return result;
}

bool rewrite(Builder& builder, tile::ReduceOp op) {
  const DType type = dtype_of(op.getTo()), wide = op.getCombiner() ? type : widened(type);
  const bool usable = is_whole_fragment(op.getFrom()) && dtype_of(op.getFrom()) == type && wide == type;
  if (usable && is_whole_fragment(op.getTo()) && op.getTo() != op.getFrom()) return false;
  const Value terms = usable ? op.getFrom() : terms_of(builder, op.getFrom(), type, wide);
  builder.copy(reduce(builder, op.getKind(), terms, shape_of(op.getTo()), op.getAxis(), op.getCombiner()), op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::ArgmaxOp op) {
  const unsigned axis = op.getAxis();
  const ArrayRef<int64_t> shape = shape_of(op.getFrom()), rest = shape_of(op.getTo());
  const Value terms = terms_of(builder, op.getFrom(), dtype_of(op.getTo()), widened(dtype_of(op.getTo())));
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

bool rewrite(Builder& builder, tile::CumsumOp op) {
  const DType type = dtype_of(op.getTo());
  const Value sums =
      terms_of(builder, op.getFrom(), type, is_integer(type) && bit_width(type) < 32 ? i32 : widened(type));
  builder.make<tile::ScanOp>(sums, /*buffer=*/Value(), op.getAxis());
  builder.copy(sums, op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::SortOp op) {
  const unsigned axis = op.getAxis();
  const ArrayRef<int64_t> shape = shape_of(op.getFrom()), kept = shape_of(op.getTo());
  const SortKey format(builder, dtype_of(op.getTo()), op.getDescending(), op.getWhere() ? shape[axis] : 1);
  SmallVector<Value, 2> keys, sorted;
  for (const DType word : format.words()) {
    keys.push_back(builder.alloc(word, shape, /*shared=*/false, "keys"));
    sorted.push_back(kept == shape ? keys.back() : builder.alloc(word, kept, /*shared=*/false, "first_keys"));
  }
  builder.parallel(shape, "make keys of " + name_of(op.getFrom()), [&](ValueRange at) {
    const auto words = format.encode(builder.load(op.getFrom(), at, dtype_of(op.getTo())), at[axis]);
    for (auto [word, tile] : llvm::zip(words, keys)) builder.make<tile::StoreOp>(word, tile, at);
  });
  builder.make<tile::SortKeysOp>(keys, sorted, /*buffer=*/Value(), axis);
  // One loop reads all words, so that they get one layout.
  const Value places = op.getWhere() ? builder.alloc(i32, kept, /*shared=*/false, "places") : Value();
  builder.parallel(kept, "store the sorted elements", [&](ValueRange at) {
    builder.make<tile::StoreOp>(format.element_of(builder.load(sorted.front(), at)), op.getTo(), at);
    if (places) builder.make<tile::StoreOp>(format.place_of(builder.load(sorted.back(), at)), places, at);
  });
  if (places) builder.copy(places, op.getWhere());
  return true;
}

}  // namespace

SmallVector<Value> reduced_indices(Builder& builder, ValueRange at, unsigned axis) {
  SmallVector<Value> indices(at);
  indices.erase(indices.begin() + axis);
  if (indices.empty()) indices.push_back(builder.number(0));
  return indices;
}

bool rewrite_collective(Builder& builder, Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<tile::ReduceOp, tile::ArgmaxOp, tile::CumsumOp, tile::SortOp>(
          [&](auto typed) { return rewrite(builder, typed); })
      .Default(false);
}

}  // namespace kiln::compiler
