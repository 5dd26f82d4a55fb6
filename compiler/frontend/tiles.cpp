// Records tiles and the operations on whole tiles.
#include "compiler/frontend/tiles.h"

#include <fmt/ranges.h>
#include <mlir/IR/Verifier.h>

#include "compiler/frontend/control.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/scalars.h"

namespace kiln {

using namespace frontend;

Trace& frontend::tile_operation(Here where, const char* form) {
  Trace& trace = Trace::at(where);
  if (const Scope* parallel = trace.enclosing_parallel()) {
    trace.refuse(fmt::format("{} cannot be inside a parallel loop", form),
                 "move it out of the loop, or work on single elements in serial loops",
                 {fmt::format("it needs the whole block, and each iteration of the loop at line {} has one thread",
                              parallel->where.line())});
  }
  return trace;
}

tile::FragmentLayoutAttr frontend::layout_attribute(Trace& trace, const FragmentLayout& given,
                                                    llvm::ArrayRef<std::int64_t> shape) {
  auto digits = [](const std::vector<LayoutDigit>& from) {
    layout::Digits to;
    for (const LayoutDigit& digit : from) to.push_back({digit.extent, digit.axis, digit.stride});
    return to;
  };
  const layout::Fragment value{digits(given.reg), digits(given.lane), digits(given.warp)};
  if (const auto fault = layout::find_fault(value, {shape.data(), shape.size()})) {
    trace.refuse("this layout does not hold each element once", "correct it, or leave it to Kiln", {*fault});
  }
  return tile::FragmentLayoutAttr::get(trace.context(), value);
}

std::string frontend::text(llvm::ArrayRef<std::int64_t> shape) { return fmt::format("{{{}}}", fmt::join(shape, ", ")); }

Buffer::Buffer(Trace& trace, const Tile& tile)
    : value(trace.lookup(Access::handle(tile), "Tile").value),
      type(tile::dtype_of(value.getType())),
      shape(mlir::cast<tile::BufferType>(value.getType()).getShape()) {}

void frontend::need_shape(Trace& trace, const char* form, const char* role, const Buffer& tile, const Shape& shape) {
  if (tile.shape == shape) return;
  trace.refuse(fmt::format("{} needs the shape {} for {}, but it has {}", form, text(shape), role, text(tile.shape)),
               "give that tile the right shape, or take a slice");
}

namespace {

tile::BufferType buffer_type(Trace& trace, DType type, const std::vector<int>& extents, bool shared) {
  check_type(trace, type);
  const Shape shape(extents.begin(), extents.end());
  if (shape.empty() || shape.size() > most_tile_axes) {
    trace.refuse(fmt::format("a tile has 1 to {} axes, but this has {}", most_tile_axes, shape.size()),
                 "merge axes, or use {1} for a single element");
  }
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 1)
      trace.refuse(fmt::format("a tile cannot have the shape {}", text(shape)), "make each extent 1 or more");
    if ((size *= extent) > most_tile_elements) {
      trace.refuse(fmt::format("a tile of {} has more than {} elements", text(shape), most_tile_elements),
                   "use a smaller tile");
    }
  }
  return tile::BufferType::get(trace.context(), shape, tile::element_type(trace.context(), type), shared);
}

tile::AllocOp allocate(Trace& trace, tile::BufferType type, const std::string& name, mlir::Attribute layout) {
  const llvm::StringRef title = name.empty() ? trace.source_name({"Tile", "auto"}) : name;
  return trace.make<tile::AllocOp>(type, title.empty() ? nullptr : trace.builder().getStringAttr(title), layout);
}

Tile view_as(Trace& trace, const Buffer& source, tile::BufferType type) {
  const mlir::Value view =
      type == source.value.getType() ? source.value : trace.make<tile::ReshapeOp>(type, source.value);
  return Access::make<Tile>(trace.record({view, tile::dtype_of(type)}));
}

Record window_for(Trace& trace, const Window& window, const Buffer& tile) {
  Record record = trace.lookup(Access::handle(window), "Window");
  if (tile.shape.size() > record.indices.size()) {
    trace.refuse(fmt::format("a tile of {} has more axes than its tensor, which has {}", text(tile.shape),
                             record.indices.size()),
                 "drop an axis of the tile with slice");
  }
  return record;
}

void check_metadata(Trace& trace, const Buffer& a, const Buffer& meta, std::int64_t m, std::int64_t k,
                    bool transposed) {
  if (!llvm::is_contained({f16, bf16, f32, i8, u8, e4m3, e5m2}, a.type)) {
    trace.refuse(fmt::format("there is no sparse form of {}", dtype_name(a.type)),
                 "use f16, bf16, f32, i8, u8, e4m3 or e5m2");
  }
  if (!llvm::is_contained({i8, i16, i32}, meta.type)) {
    trace.refuse(fmt::format("metadata cannot be {}", dtype_name(meta.type)), "use i8, i16 or i32");
  }
  const int factor = meta_factor(a.type, meta.type);
  if (k % factor != 0) {
    trace.refuse(fmt::format("K is {}, but one word of metadata describes {} elements", k, factor),
                 "make K a multiple of meta_factor");
  }
  need_shape(trace, "gemm_sp", "meta", meta, transposed ? Shape{k / factor, m} : Shape{m, k / factor});
}

void product(const char* form, const Tile& left, const Tile* metadata, const Tile& right, const Tile& sums,
             const GemmOptions& options, Here where) {
  Trace& trace = tile_operation(where, form);
  const Buffer a(trace, left), b(trace, right), c(trace, sums);
  if (a.shape.size() != 2 || b.shape.size() != 2 || c.shape.size() != 2) {
    trace.refuse(fmt::format("{} needs tiles of two axes", form),
                 "drop the other axes with slice, or merge them with reshape",
                 {fmt::format("a is {}, b is {}, c is {}", text(a.shape), text(b.shape), text(c.shape))});
  }
  if (mlir::cast<tile::BufferType>(c.value.getType()).getShared()) {
    trace.refuse(fmt::format("{} adds into a fragment, but c is in shared memory", form), "declare c with fragment");
  }
  if (a.type == boolean || b.type == boolean || c.type == boolean ||
      (is_integer(c.type) && !(is_integer(a.type) && is_integer(b.type)))) {
    trace.refuse(fmt::format("{} cannot sum {} times {} in {}", form, dtype_name(a.type), dtype_name(b.type),
                             dtype_name(c.type)),
                 "sum floats in a float, and copy booleans to an integer tile first");
  }
  const Shape mk = a.oriented(options.transpose_a), kn = b.oriented(options.transpose_b);
  if (mk[1] * (metadata ? 2 : 1) != kn[0] || c.shape != Shape{mk[0], kn[1]}) {
    trace.refuse(fmt::format("the shapes of this {} do not agree", form),
                 fmt::format("it needs {{M, {}}}, {{K, N}} and {{M, N}}; see .transpose_a and .transpose_b",
                             metadata ? "K / 2" : "K"),
                 {fmt::format("after any transposition a is {}, b is {}, c is {}", text(mk), text(kn), text(c.shape))});
  }
  mlir::Value meta;
  if (metadata) {
    const Buffer words(trace, *metadata);
    check_metadata(trace, a, words, mk[0], kn[0], options.transpose_meta);
    meta = words.value;
  }
  mlir::DenseI32ArrayAttr warps;
  if (options.warps_m != 0 || options.warps_n != 0) {
    if (std::min(options.warps_m, options.warps_n) < 1 || std::max(options.warps_m, options.warps_n) > 32) {
      trace.refuse(fmt::format("the warps cannot be split {} by {}", options.warps_m, options.warps_n),
                   "give both .warps_m and .warps_n, from 1 to 32");
    }
    warps = trace.builder().getDenseI32ArrayAttr({options.warps_m, options.warps_n});
  }
  trace.make<tile::GemmOp>(a.value, b.value, c.value, meta, options.transpose_a, options.transpose_b,
                           metadata && options.transpose_meta, options.tf32, options.fast_accum, warps);
}

void atomic_tile(Value (*atomic)(const Element&, const Operand&), const Window& to, const Tile& tile, Here where) {
  Trace& trace = tile_operation(where, "an atomic on a whole tile");
  const Buffer from(trace, tile);
  const Record window = window_for(trace, to, from);
  const auto tensor = Access::make<Tensor>(trace.record({window.value, window.type}));
  for_each_element(from.shape, where, [&](const std::vector<Value>& inner) {
    const std::size_t leading = window.indices.size() - inner.size();
    std::vector<Value> outer;
    for (const auto [axis, start] : llvm::enumerate(window.indices)) {
      outer.push_back(trace.wrap({start, tile::dtype_of(start.getType())}));
      // The window may start at the end of i32.
      if (axis >= leading) outer.back() += Operand(cast(i64, {inner[axis - leading], where}), where);
    }
    atomic(tensor(outer, where), {tile(inner, where), where});
  });
}

}  // namespace

Tile alloc_shared(DType type, const std::vector<int>& shape, const TileOptions<SharedLayout>& options, Here where) {
  Trace& trace = tile_operation(where, "alloc_shared");
  mlir::Attribute layout;
  if (const auto& given = options.layout) {
    layout = tile::SharedLayoutAttr::get(trace.context(), given->unit_axis, given->line_bytes, given->swizzled);
  }
  tile::AllocOp op = allocate(trace, buffer_type(trace, type, shape, true), options.name, layout);
  if (const compiler::ErrorCatcher silence(*trace.context()); layout && failed(op.verify())) {
    trace.refuse("this layout does not suit the tile", "correct it, or leave it to Kiln",
                 {"a line is a whole row of unit_axis, or a power of two from 16 bytes that divides it; a swizzled "
                  "line has 32, 64 or 128"});
  }
  return Access::make<Tile>(trace.record({op, type}));
}

Tile fragment(DType type, const std::vector<int>& shape, const TileOptions<FragmentLayout>& options, Here where) {
  Trace& trace = tile_operation(where, "fragment");
  const tile::BufferType buffer = buffer_type(trace, type, shape, false);
  const auto layout = options.layout ? layout_attribute(trace, *options.layout, buffer.getShape()) : nullptr;
  return Access::make<Tile>(trace.record({allocate(trace, buffer, options.name, layout), type}));
}

Tile Tile::reshape(const std::vector<int>& shape, Here where) const {
  Trace& trace = Trace::at(where);
  const Buffer source(trace, *this);
  const auto old_type = mlir::cast<tile::BufferType>(source.value.getType());
  const tile::BufferType type = buffer_type(trace, source.type, shape, old_type.getShared());
  if (type.getSize() != old_type.getSize()) {
    trace.refuse(fmt::format("a tile of {} cannot be reshaped to {}", text(source.shape), text(type.getShape())),
                 "keep the number of elements, or take a slice first",
                 {fmt::format("it has {} elements, not {}", old_type.getSize(), type.getSize())});
  }
  return view_as(trace, source, type);
}

Tile Tile::bitcast(DType type, Here where) const {
  Trace& trace = Trace::at(where);
  check_type(trace, type);
  const Buffer source(trace, *this);
  if ((type == boolean) != (source.type == boolean)) {
    trace.refuse(fmt::format("a tile of {} cannot be viewed as {}", dtype_name(source.type), dtype_name(type)),
                 "use copy to convert it");
  }
  const int row_bits = static_cast<int>(source.shape.back()) * bit_width(source.type);
  if (row_bits % bit_width(type) != 0) {
    trace.refuse(fmt::format("a row of {} {} is no whole number of {}", source.shape.back(), dtype_name(source.type),
                             dtype_name(type)),
                 "change the last axis with reshape or slice first");
  }
  std::vector<int> extents = shape(where);
  extents.back() = row_bits / bit_width(type);
  const bool shared = mlir::cast<tile::BufferType>(source.value.getType()).getShared();
  return view_as(trace, source, buffer_type(trace, type, extents, shared));
}

void copy(const Window& from, const Tile& to, Here where) {
  Trace& trace = tile_operation(where, "copy");
  const Buffer tile(trace, to);
  const Record window = window_for(trace, from, tile);
  trace.make<tile::CopyInOp>(window.value, window.indices, tile.value);
}

void copy(const Tile& from, const Window& to, Here where) {
  Trace& trace = tile_operation(where, "copy");
  const Buffer tile(trace, from);
  const Record window = window_for(trace, to, tile);
  trace.make<tile::CopyOutOp>(tile.value, window.value, window.indices);
}

void copy(const Tile& from, const Tile& to, Here where) {
  Trace& trace = tile_operation(where, "copy");
  const Buffer source(trace, from), target(trace, to);
  need_shape(trace, "copy", "its destination", target, source.shape);
  trace.make<tile::CopyOp>(source.value, target.value);
}

void clear(const Tile& tile, Here where) {
  Trace& trace = tile_operation(where, "clear");
  const Buffer target(trace, tile);
  trace.make<tile::FillOp>(target.value, constant(trace, target.type, 0));
}

void fill(const Tile& tile, const Operand& value) {
  Trace& trace = tile_operation(value.where(), "fill");
  const Buffer target(trace, tile);
  trace.make<tile::FillOp>(target.value, assigned_as(trace, value.value(), target.type));
}

void gemm(const Tile& a, const Tile& b, const Tile& c, const GemmOptions& options, Here where) {
  product("gemm", a, nullptr, b, c, options, where);
}

void gemm_sp(const Tile& a, const Tile& meta, const Tile& b, const Tile& c, const GemmOptions& options, Here where) {
  product("gemm_sp", a, &meta, b, c, options, where);
}

void atomic_add(const Window& to, const Tile& tile, Here where) { atomic_tile(atomic_add, to, tile, where); }
void atomic_max(const Window& to, const Tile& tile, Here where) { atomic_tile(atomic_max, to, tile, where); }
void atomic_min(const Window& to, const Tile& tile, Here where) { atomic_tile(atomic_min, to, tile, where); }

}  // namespace kiln
