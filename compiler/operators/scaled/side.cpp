#include "scaled/side.h"

#include "scaled/kernels.h"

namespace kiln::ops {
namespace {

constexpr int atom_size = atom_lines * atom_scales;

// The place of a scale from the start of the atom that holds its line's scale 0.
Value swizzled_place(Value line, Value number) {
  Value atom = number / atom_scales * atom_size, in_line = line % 32 * 16 + line % atom_lines / 32 * atom_scales;
  return atom + in_line + number % atom_scales;
}

}  // namespace

Side::Side(const Params& p, bool is_b, Value batches, Value lines, Value depth)
    : is_b_(is_b),
      batched_(p.get("batched", false)),
      swizzled_(p.get("swizzled", false)),
      span_(p.get("span", whole_depth)),
      type_(p.get(is_b ? "b" : "a", e4m3)),
      scale_type_(p.get(is_b ? "b_scale" : "a_scale", f32)),
      batches_(batches),
      lines_(lines),
      depth_(depth) {}

std::vector<Value> Side::with_batch(std::vector<Value> extents) const {
  if (batched_) extents.insert(extents.begin(), batches_);
  return extents;
}

void Side::declare_values() { values_ = input(is_b_ ? "b" : "a", type_, extents()); }

void Side::declare_scales() {
  if (!scaled()) return;
  const char* const name = is_b_ ? "sb" : "sa";
  if (swizzled_) {
    Value down = batches_ * ceil_div(lines_, atom_lines);
    scales_ = input(name, scale_type_, {down * atoms_along_depth() * atom_size});
    return;
  }
  Value down = is_b_ && span_ == block_depth ? ceil_div(lines_, block_depth) : lines_;
  Value along = span_ == whole_depth ? Value(1) : ceil_div(depth_, span_);
  scales_ = input(name, scale_type_, with_batch(order(down, along)));
}

void Side::enter(Value batch) {
  batch_ = batch;
  if (!batched_) return;
  values_ = values_.slice(batch, all, all);
  if (scaled() && !swizzled_) scales_ = scales_.slice(batch, all, all);
}

Value Side::atoms_along_depth() const { return ceil_div(depth_, span_ * atom_scales); }

Value Side::first_of_atom(Value line, Value number) const {
  Value down = batch_ * ceil_div(lines_, atom_lines);
  Value first = (down + line / atom_lines) * atoms_along_depth();
  return (first + number / atom_scales) * atom_size;
}

Value Side::scale_of(Value line, Value depth, DType type) const {
  Value number = depth / span_;
  if (!swizzled_) return cast(type, scales_(order(line, number)));
  Value first = first_of_atom(line, cast(i32, 0));
  return cast(type, scales_(first + swizzled_place(line, number)));
}

Tile Side::fetch_scales(Value line, Value first_depth, int lines, int depth) const {
  if (depth % (swizzled_ ? span_ * atom_scales : span_) != 0 || (swizzled_ && atom_lines % lines != 0)) {
    throw Error({}, "a tile of scaled_gemm must hold whole scales",
                "give block_k a multiple of 128, and with swizzled scales let block_m and block_n divide 128");
  }
  Value number = first_depth / span_;
  Tile fetched =
      alloc_shared(scale_type_, swizzled_ ? std::vector{depth / span_ * atom_lines} : order(lines, depth / span_));
  copy(swizzled_ ? scales_.at(first_of_atom(line, number)) : scales_.at(order(line, number)), fetched);
  return fetched;
}

Value Side::fetched_scale(const Tile& fetched, Value line, Value first_depth, Value i, Value number, DType type) const {
  if (!swizzled_) return cast(type, fetched(order(i, number)));
  Value scale = cast(type, fetched(swizzled_place(line + i, number)));
  // Padding may hold NaN, which the zeros past K would not cancel.
  return select(first_depth + number * span_ < depth_, scale, 0);
}

}  // namespace kiln::ops
