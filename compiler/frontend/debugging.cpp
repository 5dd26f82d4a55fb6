// Records print and assert_.
#include "compiler/frontend/scalars.h"
#include "compiler/frontend/tiles.h"

namespace kiln {

using namespace frontend;

namespace {

// Gathers text and values into as few calls of printf as it can.
class Printer {
 public:
  explicit Printer(Here where) : where_(where) {}

  void add(char letter) { format_.append(letter == '%' ? 2 : 1, letter); }

  void add(const Value& value) {
    Trace& trace = Trace::at(where_);
    const Scalar scalar = scalar_of(trace, value);
    const DType type = scalar.type;
    format_ += type == f64 ? "%.17g" : type == f32 ? "%.9g" : is_float(type) ? "%g" : type == u64 ? "%llu" : "%lld";
    values_.push_back(convert(trace, scalar, is_float(type) ? f64 : i64));
    if (values_.size() == most_values) flush();
  }

  // A tile of one axis stays on its line. Otherwise each row has a line of its own.
  void add(const Tile& tile) {
    tile_operation(where_, "print of a whole tile");
    if (tile.rank(where_) > 1) add('\n');
    add_rows(tile, {});
  }

  void flush() {
    if (!format_.empty()) Trace::at(where_).make<tile::PrintOp>(format_, values_);
    format_.clear();
    values_.clear();
  }

 private:
  static constexpr std::size_t most_values = 32;  // the device's printf takes no more

  void add_rows(const Tile& tile, const std::vector<Value>& outer) {
    const int rank = tile.rank(where_), axis = static_cast<int>(outer.size());
    if (axis + 1 == rank) add('[');
    flush();
    for (const Value& index : serial({tile.extent(axis, where_), where_})) {
      std::vector<Value> indices = outer;
      indices.push_back(index);
      if (axis + 1 < rank) {
        add_rows(tile, indices);
        add('\n');
      } else {
        add(' ');
        add(tile(indices, where_));
      }
      flush();
    }
    if (axis + 1 == rank) format_ += " ]";
  }

  Here where_;
  std::string format_;
  llvm::SmallVector<mlir::Value> values_;
};

}  // namespace

void detail::print(std::string_view format, const std::vector<Printed>& values, Here where) {
  Trace& trace = Trace::at(where);
  Printer printer(where);
  std::size_t places = 0;
  bool line_ended = false;
  for (llvm::StringRef rest = format; !rest.empty();) {
    line_ended = rest.front() == '\n';
    if (!rest.consume_front("{}")) {
      printer.add(rest.front());
      rest = rest.drop_front(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
    } else if (places++ < values.size()) {
      const Printed& printed = values[places - 1];
      printed.tile ? printer.add(*printed.tile) : printer.add(printed.value);
      line_ended = printed.tile && printed.tile->rank(where) > 1;
    }
  }
  if (places != values.size()) {
    trace.refuse(fmt::format("this format has {} places for {} values", places, values.size()),
                 "write {} for each value");
  }
  if (!line_ended) printer.add('\n');
  printer.flush();
}

void assert_(const Operand& condition, std::string_view text) {  // NOLINT(readability-identifier-naming)
  Trace& trace = Trace::at(condition.where());
  trace.make<tile::AssertOp>(assigned_as(trace, condition.value(), boolean), text);
}

}  // namespace kiln
