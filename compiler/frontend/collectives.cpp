// Records the operations along an axis of a tile: reductions, scans and sorts.
#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"
#include "compiler/frontend/control.h"
#include "compiler/frontend/scalars.h"
#include "compiler/frontend/tiles.h"

namespace kiln {

using namespace frontend;

namespace {

using Combine = std::function<Value(Value, Value)>;

void need_axis(Trace& trace, const Buffer& from, int axis) {
  if (axis < 0 || std::cmp_greater_equal(axis, from.shape.size())) {
    trace.refuse(fmt::format("a tile of {} has no axis {}", text(from.shape), axis), "axes count from 0");
  }
}

Shape without_axis(Trace& trace, const Buffer& from, int axis) {
  need_axis(trace, from, axis);
  Shape rest = from.shape;
  rest.erase(rest.begin() + axis);
  return rest.empty() ? Shape{1} : rest;
}

void need_places(Trace& trace, const char* form, const Buffer& places, const Shape& shape, std::int64_t extent) {
  need_shape(trace, form, "its places", places, shape);
  const auto last = static_cast<double>(extent - 1);
  if (!is_integer(places.type) || decode_value(places.type, encode_value(places.type, last)) != last) {
    trace.refuse(fmt::format("{} cannot hold the places 0 to {}", dtype_name(places.type), extent - 1),
                 "use a tile of i32");
  }
}

mlir::Value record_combiner(Trace& trace, DType type, const Value& identity, const Combine& combine) {
  constexpr const char* help = "choose with select, and read what it needs into a Value before the reduction";
  if (!combine) trace.refuse("this combiner holds nothing", "give a function of two Values");
  const Here where = trace.where();
  const mlir::Value neutral = assigned_as(trace, identity, type);
  const std::unique_ptr<Scope> body = trace_body(trace, Scope::Kind::combiner, [&] {
    auto argument = [&] {
      return trace.wrap({trace.scope().block().addArgument(trace.type(type), trace.location()), type});
    };
    const Value first = argument(), second = argument(), result = combine(first, second);
    trace.make<tile::CombinedOp>(assigned_as(Trace::at(where), result, type));
  });
  if (!body->assigned.empty()) trace.refuse("a combiner cannot assign a Var from outside it", "only return its result");
  for (mlir::Operation& op : body->block()) {
    if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))
      refuse_op(&op, "a combiner may hold only arithmetic: no loop, branch or access to memory", help);
  }
  auto op = trace.make<tile::CombinerOp>(tile::CombinerType::get(trace.context()), neutral);
  op.getBodyRegion().takeBody(*body->region);
  return op;
}

// Exact even for the least integer of a type.
Value magnitude(const Value& x, Here where) {
  auto here = [&](const Value& value) { return Operand(value, where); };
  const DType type = x.dtype(where);
  if (!is_signed_integer(type)) return abs(here(x));
  const Operand bits = here(cast(unsigned_type(type), here(x)));
  return select(here(here(x) < here(0)), here(-bits), bits);
}

struct Reduction {
  // The options are loops before and after the op, over fragments of their own.
  void record(const Tile& from, const Tile& to, int axis, const ReduceOptions& options) const {
    Trace& trace = tile_operation(where, form);
    const Buffer source(trace, from), result(trace, to);
    need_shape(trace, form, "its result", result, without_axis(trace, source, axis));
    const bool widens =
        options.accumulate && kind == tile::Reduction::sum && is_float(result.type) && bit_width(result.type) < 32;
    const DType type = widens ? f32 : result.type;

    const Tile terms = options.abs || widens ? fragment(type, from.shape(where), {"terms"}, where) : from;
    if (options.abs || widens) {
      for_each_element(source.shape, where, [&](const std::vector<Value>& at) {
        const Value element = from(at, where);
        terms(at, where) = here(cast(result.type, here(options.abs ? magnitude(element, where) : element)));
      });
    }
    const Tile reduced = options.accumulate ? fragment(type, to.shape(where), {"reduced"}, where) : to;
    const mlir::Value combiner = custom ? record_combiner(trace, type, identity, *custom) : nullptr;
    trace.make<tile::ReduceOp>(kind, Buffer(trace, terms).value, Buffer(trace, reduced).value, combiner, axis);
    if (!options.accumulate) return;
    for_each_element(result.shape, where, [&](const std::vector<Value>& at) {
      const Value old = to(at, where), more = reduced(at, where);
      to(at, where) = here(combined(old, more));
    });
  }

  Value combined(const Value& a, const Value& b) const {
    if (custom) return (*custom)(a, b);
    if (kind != tile::Reduction::sum) return kind == tile::Reduction::max ? max(a, b, where) : min(a, b, where);
    // Sums of integers wrap. Those of booleans are refused once the kernel is whole.
    const DType type = b.dtype(where) == boolean ? u8 : unsigned_type(b.dtype(where));
    return here(cast(type, here(a))) + here(cast(type, here(b)));
  }

  Operand here(const Value& value) const { return {value, where}; }

  tile::Reduction kind;
  const char* form;
  Here where;
  const Combine* custom = nullptr;
  Value identity = {};
};

// `may_be_short` lets `to` keep only the first elements.
void record_sort(const char* form, const Tile& from, const Tile& to, const Tile* places, int axis, bool descending,
                 bool may_be_short, Here where) {
  Trace& trace = tile_operation(where, form);
  const Buffer source(trace, from), result(trace, to);
  need_axis(trace, source, axis);
  Shape shape = source.shape;
  if (may_be_short && result.shape.size() == shape.size()) {
    if (result.shape[axis] > shape[axis]) {
      trace.refuse(fmt::format("{} cannot take {} of {} elements", form, result.shape[axis], shape[axis]),
                   "make its result shorter along that axis");
    }
    shape[axis] = result.shape[axis];
  }
  need_shape(trace, form, "its result", result, shape);
  if (places) need_places(trace, form, Buffer(trace, *places), shape, source.shape[axis]);
  trace.make<tile::SortOp>(source.value, result.value, places ? Buffer(trace, *places).value : nullptr, axis,
                           descending);
}

}  // namespace

void reduce_sum(const Tile& from, const Tile& to, int axis, Here where) { reduce_sum(from, to, axis, {}, where); }
void reduce_max(const Tile& from, const Tile& to, int axis, Here where) { reduce_max(from, to, axis, {}, where); }
void reduce_min(const Tile& from, const Tile& to, int axis, Here where) { reduce_min(from, to, axis, {}, where); }

void reduce_sum(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where) {
  Reduction{tile::Reduction::sum, "reduce_sum", where}.record(from, to, axis, options);
}
void reduce_max(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where) {
  Reduction{tile::Reduction::max, "reduce_max", where}.record(from, to, axis, options);
}
void reduce_min(const Tile& from, const Tile& to, int axis, const ReduceOptions& options, Here where) {
  Reduction{tile::Reduction::min, "reduce_min", where}.record(from, to, axis, options);
}

void reduce(const Tile& from, const Tile& to, int axis, const Operand& identity, const Combine& combine,
            const ReduceOptions& options, Here where) {
  Reduction{tile::Reduction::custom, "reduce", where, &combine, identity.value()}.record(from, to, axis, options);
}

void reduce_argmax(const Tile& from, const Tile& to, const Tile& places, int axis, Here where) {
  Trace& trace = tile_operation(where, "reduce_argmax");
  const Buffer source(trace, from), values(trace, to), indices(trace, places);
  const Shape rest = without_axis(trace, source, axis);
  need_shape(trace, "reduce_argmax", "its result", values, rest);
  need_places(trace, "reduce_argmax", indices, rest, source.shape[axis]);
  trace.make<tile::ArgmaxOp>(source.value, values.value, indices.value, axis);
}

void cumsum(const Tile& from, const Tile& to, int axis, Here where) {
  Trace& trace = tile_operation(where, "cumsum");
  const Buffer source(trace, from), sums(trace, to);
  need_axis(trace, source, axis);
  need_shape(trace, "cumsum", "its result", sums, source.shape);
  trace.make<tile::CumsumOp>(source.value, sums.value, axis);
}

void sort(const Tile& from, const Tile& to, int axis, const SortOptions& options, Here where) {
  record_sort("sort", from, to, nullptr, axis, options.descending, /*may_be_short=*/false, where);
}
void sort(const Tile& from, const Tile& to, const Tile& places, int axis, const SortOptions& options, Here where) {
  record_sort("sort", from, to, &places, axis, options.descending, /*may_be_short=*/false, where);
}

void top_k(const Tile& from, const Tile& to, int axis, const TopOptions& options, Here where) {
  record_sort("top_k", from, to, nullptr, axis, !options.least, /*may_be_short=*/true, where);
}
void top_k(const Tile& from, const Tile& to, const Tile& places, int axis, const TopOptions& options, Here where) {
  record_sort("top_k", from, to, &places, axis, !options.least, /*may_be_short=*/true, where);
}

}  // namespace kiln
