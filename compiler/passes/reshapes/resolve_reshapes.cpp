// Turns accesses to reshaped views into accesses to the whole tile.
// Needs: shapes chosen, a normalised program. Guarantees: no `tile.reshape` is left.
//
// An element is cut into *pieces* as wide as the narrowest element between its view and the whole. Counted along one
// more axis, the pieces are the same in all of those views, in row-major order.
#include "compiler/analysis/indexing.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

using Indices = SmallVector<Int, 5>;
using Shape = SmallVector<int64_t, 5>;

// The indices in `to` of the place that `indices` have in `from`. Axes are merged and split in the smallest groups that
// hold the same places, so that an axis which both shapes have keeps its index.
Indices reshaped(ArrayRef<Int> indices, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  const Int zero = indices.front().builder->number(0);
  Indices result;
  for (size_t next = 0; result.size() < to.size();) {
    Int place = zero;
    int64_t have = 1, want = to[result.size()];
    size_t end = result.size() + 1;
    while (have != want) {
      if (have > want) {
        want *= to[end++];
        continue;
      }
      if (from[next] > 1) place = place * from[next] + indices[next];
      have *= from[next++];
    }
    for (const size_t first = result.size(); result.size() < end;) {
      const int64_t extent = to[result.size()];
      want /= extent;
      result.push_back(extent == 1 ? zero : result.size() == first ? place / want : place / want % extent);
    }
  }
  return result;
}

// The finest shape of which both `a` and `b` only split axes.
Shape common_shape(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  Shape common;
  int64_t done = 1, in_a = 1, in_b = 1;
  for (const int64_t extent : a) {
    for (in_a *= extent; in_b < in_a;) in_b *= b.consume_front();
    if (in_a == in_b) common.push_back(in_a / std::exchange(done, in_a));
  }
  return common;
}

// An index stays in registers only if it follows one axis of its loop. So where a loop runs over a view that splits
// an axis of a fragment, it merges those axes of its own.
void merge_axes(tile::ParallelOp loop) {
  Block* body = loop.getBody();
  Shape shape(loop.getShape());
  SmallVector<ElementAccess> wholes;
  for (const ElementAccess& access : accesses_in(loop)) {
    auto view = access.memory.getDefiningOp<tile::ReshapeOp>();
    if (!view || !is_fragment(view) || view.getSource() != root_of(view) ||
        bits_of(view) != bits_of(view.getSource()) || shape_of(view) != loop.getShape() ||
        !llvm::equal(access.indices, body->getArguments()))
      continue;
    shape = common_shape(shape, shape_of(view.getSource()));
    wholes.push_back(access);
  }
  if (loop.getLayout() || shape.size() == loop.getShape().size()) return;

  Builder builder(loop);
  builder.setInsertionPointToStart(body);
  Indices merged;
  while (merged.size() < shape.size())
    merged.push_back(builder(body->addArgument(builder.getI32Type(), builder.getLoc())));
  const Shape old_shape(loop.getShape());
  // The arguments' ranges are looked up by their numbers.
  loop.setShape(llvm::to_vector(llvm::concat<const int64_t>(old_shape, ArrayRef(shape))));
  for (auto [old, index] : llvm::zip(body->getArguments(), reshaped(merged, shape, old_shape)))
    old.replaceAllUsesWith(index);
  body->eraseArguments(0, old_shape.size());
  loop.setShape(shape);
  // Passes know a loop over a whole tile by its very indices.
  for (const ElementAccess& access : wholes) {
    const Value root = root_of(access.memory);
    if (shape_of(root) != ArrayRef(shape) || dtype_of(root) != dtype_of(access.memory)) continue;
    llvm::TypeSwitch<Operation*>(access.op).Case<tile::LoadOp, tile::StoreOp>([&](auto op) {
      op.getMemoryMutable().set(root);
      op.getIndicesMutable().assign(body->getArguments());
    });
  }
}

class Access {
 public:
  explicit Access(const ElementAccess& access) : access_(access), builder_(access.op), root_(root_of(access.memory)) {
    for (Value view = access.memory; view != root_; view = view.getDefiningOp()->getOperand(0)) {
      piece_bits_ = std::min(piece_bits_, bits_of(view));
      is_reshaped_ |= isa<tile::ReshapeOp>(view.getDefiningOp());
    }
  }

  void resolve() {
    if (!is_reshaped_) return;
    if (auto atomic = dyn_cast<tile::AtomicOp>(access_.op)) {
      atomic.getIndicesMutable().assign(locate(0).first);
      return atomic.getMemoryMutable().set(root_);
    }
    if (auto store = dyn_cast<tile::StoreOp>(access_.op)) {
      write(store.getValue());
    } else {
      const Value value = read(access_.op->getResult(0).getType());
      if (auto name = dyn_cast<NameLoc>(access_.op->getLoc())) named(value, name.getName().getValue());
      access_.op->getResult(0).replaceAllUsesWith(value);
    }
    access_.op->erase();
  }

 private:
  int pieces_of(Value view) const { return bits_of(view) / piece_bits_; }

  Shape shape_in_pieces(Value view) const {
    Shape shape(shape_of(view));
    shape.push_back(pieces_of(view));
    return shape;
  }

  // The element of the whole tile that holds a piece, and which of that element's pieces it is.
  std::pair<SmallVector<Value>, Int> locate(int piece) {
    Indices indices;
    for (const Value index : access_.indices) indices.push_back(builder_(index).narrow());
    indices.push_back(builder_.number(piece));
    for (Value view = access_.memory; view != root_; view = view.getDefiningOp()->getOperand(0)) {
      auto slice = view.getDefiningOp<tile::SliceOp>();
      if (!slice) {
        indices = reshaped(indices, shape_in_pieces(view), shape_in_pieces(view.getDefiningOp()->getOperand(0)));
        continue;
      }
      Indices outer;
      const Int* own = indices.begin();
      for (auto [offset, size] : llvm::zip(slice.getOffsets(), slice.getSizes()))
        outer.push_back(size > 0 ? *own++ + offset : builder_(offset));
      outer.push_back(indices.back());
      indices = outer;
    }
    return {{indices.begin(), indices.end() - 1}, indices.back()};
  }

  // Between scalars of one width.
  Value as(Type type, Value value) {
    return value.getType() == type ? value : builder_.fold<arith::BitcastOp>(type, value);
  }

  Value resized(int bits, Value integer) {
    const Type type = builder_.getIntegerType(bits);
    if (integer.getType() == type) return integer;
    return bits < bits_of(integer) ? builder_.fold<arith::TruncIOp>(type, integer)
                                   : builder_.fold<arith::ExtUIOp>(type, integer);
  }

  Value piece_of(Value element, Int piece) {
    const int bits = bits_of(element);
    const Value whole = as(builder_.getIntegerType(bits), element);
    return resized(piece_bits_, builder_.fold<arith::ShRUIOp>(whole, resized(bits, piece * piece_bits_)));
  }

  Value read(Type type) {
    const int pieces = pieces_of(access_.memory), bits = bits_of(access_.memory);
    if (pieces == 1 && pieces_of(root_) == 1) return as(type, builder_.load(root_, locate(0).first));
    Int joined;
    for (int number = 0; number < pieces; ++number) {
      const auto [indices, piece] = locate(number);
      const Int shifted = builder_(resized(bits, piece_of(builder_.load(root_, indices), piece)))
                          << number * piece_bits_;
      joined = number == 0 ? shifted : joined | shifted;
    }
    return as(type, joined);
  }

  // Each piece is a whole element of the tile.
  void write(Value value) {
    const Type type = tile::without_sign(tile::element_of(root_.getType()));
    const int pieces = pieces_of(access_.memory);
    for (int number = 0; number < pieces; ++number) {
      const Value piece = as(type, pieces == 1 ? value : piece_of(value, builder_.number(number)));
      builder_.make<tile::StoreOp>(piece, root_, locate(number).first);
    }
  }

  ElementAccess access_;
  Builder builder_;
  Value root_;
  int piece_bits_ = bits_of(root_);
  bool is_reshaped_ = false;
};

}  // namespace

void resolve_reshapes(tile::KernelOp kernel) {
  if (!holds<tile::ReshapeOp>(kernel)) return;
  for (const tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) merge_axes(loop);
  for (const ElementAccess& access : accesses_in(kernel)) Access(access).resolve();
  for (Operation* op : collect_backwards<Operation*>(kernel)) {
    if (isa<tile::ReshapeOp, tile::SliceOp>(op) && op->use_empty()) op->erase();
  }
}

}  // namespace kiln::compiler
