// The meaning of the ops on whole tiles. Sums of floats are formed in double and rounded once.
#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>

#include <bit>
#include <cmath>

#include "compiler/reference/machine.h"

namespace kiln::reference {

using namespace mlir;
using Codes = std::vector<Code>;

namespace {

// A tile that an op reads or writes whole, in row-major order.
struct Whole {
  Whole(Machine& machine, Operation* op, Value memory)
      : machine(machine), op(op), memory(memory), state(machine.tile(memory)) {}

  Codes read(DType type) const {
    Codes codes;
    codes.reserve(llvm::product_of(state.shape));
    for_each_index(state.shape, [&](auto indices) {
      codes.push_back(converted(state.type, type, machine.read(op, memory, state, indices)));
    });
    return codes;
  }

  // A matrix, in the row-major order of itself or of its transpose.
  Codes read_matrix(bool transposed) const {
    const Codes codes = read(state.type);
    Codes turned(transposed ? codes.size() : 0);
    const std::size_t rows = state.shape[0], columns = state.shape[1];
    for (std::size_t each = 0; each < turned.size(); ++each) turned[each] = codes[each % rows * columns + each / rows];
    return transposed ? turned : codes;
  }

  void write(const Codes& codes) const {
    const Code* next = codes.data();
    for_each_index(state.shape, [&](auto indices) { state.write(indices, *next++); });
  }

  Machine& machine;
  Operation* op;
  Value memory;
  const TileState& state;
};

// Calls `visit` with the indices of each element of `tile` and, if it is in range, its place in the window at `start`.
template <class Visit>
void for_each_place(const Whole& tile, const TensorState& tensor, const Indices& start, const Visit& visit) {
  Indices moved = start;
  const std::size_t leading = start.size() - tile.state.shape.size();
  for_each_index(tile.state.shape, [&](ArrayRef<std::int64_t> indices) {
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      moved[leading + axis] =
          static_cast<std::int64_t>(static_cast<std::uint64_t>(start[leading + axis]) + indices[axis]);
    }
    visit(indices, tile.machine.locate(tile.op, tensor, moved));
  });
}

// A running sum, in the type of its terms.
class Sum {
 public:
  explicit Sum(DType type) : type_(type) {}

  Code add(Code term) {
    if (is_float(type_)) return encode_value(type_, real_ += number_of(type_, term));
    return truncated(whole_ += term, bit_width(type_));
  }

 private:
  DType type_;
  double real_ = -0.0;
  std::uint64_t whole_ = 0;
};

// Calls `visit` for each line along `axis`, with the position of its first element, its stride and its length.
template <class Visit>
void for_each_line(ArrayRef<std::int64_t> shape, unsigned axis, const Visit& visit) {
  const std::int64_t stride = llvm::product_of(shape.drop_front(axis + 1)), length = shape[axis];
  for (std::int64_t line = 0; line < llvm::product_of(shape) / length; ++line)
    visit(line / stride * stride * length + line % stride, stride, length);
}

void reduce(const Whole& from, const Whole& to, const Whole* where, unsigned axis, tile::Reduction kind) {
  const DType type = to.state.type;
  const Codes codes = from.read(type);
  Codes results, places;
  for_each_line(from.state.shape, axis, [&](std::int64_t first, std::int64_t stride, std::int64_t length) {
    Sum sum(type);
    Code result = codes[first];
    for (std::int64_t index = 0; index < length; ++index) {
      const Code code = codes[first + index * stride];
      result = kind == tile::Reduction::sum   ? sum.add(code)
               : kind == tile::Reduction::max ? greatest(type, result, code)
                                              : least(type, result, code);
    }
    results.push_back(result);
    if (!where) return;
    auto is_result = [&](Code code) {
      return is_float(type) ? number_of(type, code) == number_of(type, result) : code == result;
    };
    std::int64_t place = 0;
    while (place < length && !is_result(codes[first + place * stride])) ++place;
    places.push_back(converted(i64, where->state.type, place % length));
  });
  to.write(results);
  if (where) where->write(places);
}

void reduce_by(const Whole& from, const Whole& to, unsigned axis, Code identity, const Combiner& combine) {
  const Codes codes = from.read(to.state.type);
  Codes results;
  for_each_line(from.state.shape, axis, [&](std::int64_t first, std::int64_t stride, std::int64_t length) {
    Code& result = results.emplace_back(identity);
    for (std::int64_t index = 0; index < length; ++index) result = combine(result, codes[first + index * stride]);
  });
  to.write(results);
}

void sort(const Whole& from, const Whole& to, const std::optional<Whole>& where, unsigned axis, bool descending) {
  const DType type = to.state.type;
  const Codes codes = from.read(type);
  const std::int64_t kept = to.state.shape[axis];
  Codes results(llvm::product_of(to.state.shape)), places(results.size());
  for_each_line(from.state.shape, axis, [&](std::int64_t first, std::int64_t stride, std::int64_t length) {
    auto order = llvm::to_vector(llvm::seq(length));
    std::ranges::sort(order, [&](std::int64_t a, std::int64_t b) {
      const Code x = codes[first + a * stride], y = codes[first + b * stride];
      if (x == y || (is_nan(type, x) && is_nan(type, y))) return a < b;
      if (is_nan(type, x) || is_nan(type, y)) return !is_nan(type, x);
      return descending ? is_less(type, y, x) : is_less(type, x, y);
    });
    const std::int64_t start = first / (stride * length) * stride * kept + first % stride;
    for (std::int64_t index = 0; index < kept; ++index) {
      results[start + index * stride] = codes[first + order[index] * stride];
      places[start + index * stride] = where ? converted(i64, where->state.type, order[index]) : 0;
    }
  });
  to.write(results);
  if (where) where->write(places);
}

void cumulative_sum(const Whole& from, const Whole& to, unsigned axis) {
  Codes codes = from.read(to.state.type);
  for_each_line(from.state.shape, axis, [&](std::int64_t first, std::int64_t stride, std::int64_t length) {
    Sum sum(to.state.type);
    for (std::int64_t index = 0; index < length; ++index)
      codes[first + index * stride] = sum.add(codes[first + index * stride]);
  });
  to.write(codes);
}

class Product {
 public:
  Product(Machine& machine, tile::GemmOp op)
      : op_(op), a_(machine, op, op.getA()), b_(machine, op, op.getB()), c_(machine, op, op.getC()) {
    if (op.getMeta()) meta_.emplace(machine, op, op.getMeta());
  }

  void operator()() {
    const DType sums = c_.state.type;
    if (is_integer(sums))
      return multiply<std::uint64_t>(extended, [&](std::uint64_t sum) { return truncated(sum, bit_width(sums)); });
    multiply<double>(number_of, [&](double sum) { return encode_value(sums, sum); });
  }

 private:
  static constexpr std::int64_t nowhere = -1;

  // To the nearest, with halves away from zero.
  static Code as_tf32(Code code) { return std::isnan(number_of(f32, code)) ? code : (code + 0x1000) & ~Code{0x1FFF}; }

  template <class Number, class Decode>
  std::vector<Number> numbers(const Whole& tile, bool transposed, const Decode& decode, bool is_factor = true) {
    const bool rounds = is_factor && tile.state.type == f32 && (op_.getTf32() || meta_);
    std::vector<Number> result;
    for (const Code code : tile.read_matrix(transposed))
      result.push_back(decode(tile.state.type, rounds ? as_tf32(code) : code));
    return result;
  }

  // The dense column of kept value `column` of `row`. Illegal metadata puts a zero nowhere.
  std::int64_t dense_column(const Codes& words, std::int64_t row, std::int64_t column, bool is_zero) {
    const bool pairs = a_.state.type == f32;
    const std::int64_t group = pairs ? column : column / 2, per_word = bit_width(meta_->state.type) / 4;
    const std::int64_t word = row * (static_cast<std::int64_t>(words.size()) / op_.getM()) + group / per_word;
    const auto nibble = static_cast<std::int64_t>(words[word] >> (group % per_word * 4) & 0xF);
    if (pairs && (nibble == 0x4 || nibble == 0xE)) return 2 * group + (nibble == 0xE ? 1 : 0);
    if (!pairs && nibble % 4 < nibble / 4) return 4 * group + (column % 2 == 0 ? nibble % 4 : nibble / 4);
    if (is_zero) return nowhere;
    a_.machine.fail(op_, fmt::format("the metadata {:#x} is illegal for a value that is not zero", nibble),
                    pairs ? "use 0x4 to keep the first of a pair, 0xE the second"
                          : "use p0 + 4 * p1 for the kept positions p0 < p1",
                    {fmt::format("it describes group {} of row {} of the tile", group, row)});
  }

  template <class Number, class Decode, class Encode>
  void multiply(const Decode& decode, const Encode& encode) {
    const auto a = numbers<Number>(a_, op_.getTransposeA(), decode),
               b = numbers<Number>(b_, op_.getTransposeB(), decode);
    auto c = numbers<Number>(c_, false, decode, false);
    const Codes words = meta_ ? meta_->read_matrix(op_.getTransposeMeta()) : Codes();
    const std::int64_t m = op_.getM(), n = op_.getN(), kept = static_cast<std::int64_t>(a.size()) / m;
    for (std::int64_t row = 0; row < m; ++row) {
      for (std::int64_t column = 0; column < kept; ++column) {
        const Number factor = a[row * kept + column];
        const std::int64_t k = meta_ ? dense_column(words, row, column, factor == 0) : column;
        for (std::int64_t j = 0; j < n && k != nowhere; ++j) c[row * n + j] += factor * b[k * n + j];
      }
    }
    Codes codes(c.size());
    std::ranges::transform(c, codes.begin(), encode);
    c_.write(codes);
  }

  tile::GemmOp op_;
  Whole a_, b_, c_;
  std::optional<Whole> meta_;
};

}  // namespace

Step whole_tile_step(Machine& machine, Operation* operation) {
  auto whole = [&](Value memory) { return Whole(machine, operation, memory); };
  return TypeSwitch<Operation*, Step>(operation)
      .Case([&](tile::GemmOp op) { return Product(machine, op); })
      .Case([&](tile::CopyOp op) {
        return [from = whole(op.getFrom()), to = whole(op.getTo())] { to.write(from.read(to.state.type)); };
      })
      .Case([&](tile::FillOp op) {
        return [to = whole(op.getTile()), &value = machine.scalar(op.getValue())] {
          to.write(Codes(llvm::product_of(to.state.shape), value));
        };
      })
      .Case([&](tile::CopyInOp op) {
        return [to = whole(op.getTile()), &tensor = machine.tensor(op.getTensor()),
                start = machine.integers(op.getIndices())] {
          for_each_place(to, tensor, *start, [&](auto indices, auto place) {
            to.state.write(indices, converted(tensor.type, to.state.type, place ? tensor.read(*place) : 0));
          });
        };
      })
      .Case([&](tile::CopyOutOp op) {
        return [from = whole(op.getTile()), &tensor = machine.tensor(op.getTensor()),
                start = machine.integers(op.getIndices())] {
          for_each_place(from, tensor, *start, [&](auto indices, auto place) {
            if (place)
              tensor.write(*place, converted(from.state.type, tensor.type,
                                             from.machine.read(from.op, from.memory, from.state, indices)));
          });
        };
      })
      .Case([&](tile::SortOp op) {
        return [from = whole(op.getFrom()), to = whole(op.getTo()),
                where = op.getWhere() ? std::optional(whole(op.getWhere())) : std::nullopt, axis = op.getAxis(),
                descending = op.getDescending()] { sort(from, to, where, axis, descending); };
      })
      .Case([&](tile::ReduceOp op) -> Step {
        if (const Value combiner = op.getCombiner()) {
          return [from = whole(op.getFrom()), to = whole(op.getTo()), axis = op.getAxis(),
                  &identity = machine.scalar(combiner.getDefiningOp<tile::CombinerOp>().getIdentity()),
                  &combine = machine.combiner(combiner)] { reduce_by(from, to, axis, identity, combine); };
        }
        return [from = whole(op.getFrom()), to = whole(op.getTo()), axis = op.getAxis(), kind = op.getKind()] {
          reduce(from, to, nullptr, axis, kind);
        };
      })
      .Case([&](tile::ArgmaxOp op) {
        return [from = whole(op.getFrom()), to = whole(op.getTo()), where = whole(op.getWhere()), axis = op.getAxis()] {
          reduce(from, to, &where, axis, tile::Reduction::max);
        };
      })
      .Case([&](tile::CumsumOp op) {
        return [from = whole(op.getFrom()), to = whole(op.getTo()), axis = op.getAxis()] {
          cumulative_sum(from, to, axis);
        };
      })
      .Default([](Operation*) { return Step(); });
}

}  // namespace kiln::reference
