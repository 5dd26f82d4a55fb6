// One operand of a scaled product, inside a kernel. A line is a row of A or a column of B.
#pragma once

#include <kiln/language.h>

#include <vector>

namespace kiln::ops {

class Side {
 public:
  /// Reads `a` and `a_scale`, or those of `b`, and `batched`, `span` and `swizzled`. A 16-bit side has no scales.
  Side(const Params& p, bool is_b, Value batches, Value lines, Value depth);

  bool is_b() const { return is_b_; }

  /// Declare the arguments.
  void declare_values();
  void declare_scales();
  /// Narrows them to one matrix of the batch.
  void enter(Value batch);

  bool scaled() const { return bit_width(type_) < 16; }
  DType dtype() const { return type_; }
  /// How many of K one scale stands for.
  int span() const { return span_; }
  const Tensor& values() const { return values_; }
  /// Not for swizzled scales.
  const Tensor& scales() const { return scales_; }

  /// Indices or extents in the order of this side's axes.
  template <class Number>
  std::vector<Number> order(const Number& line, const Number& depth) const {
    return is_b_ ? std::vector{depth, line} : std::vector{line, depth};
  }
  /// The extents of a tensor like this side's.
  std::vector<Value> extents() const { return with_batch(order(lines_, depth_)); }

  /// The rest is for `mx32` and `nv16`. This is the scale of any one element.
  Value scale_of(Value line, Value depth, DType type) const;

  /// Starts loading the scales of a tile of {lines, depth} elements into shared memory.
  Tile fetch_scales(Value line, Value first_depth, int lines, int depth) const;
  /// Scale `number` of line `i` in what `fetch_scales` gave for the same place.
  Value fetched_scale(const Tile& fetched, Value line, Value first_depth, Value i, Value number, DType type) const;

 private:
  std::vector<Value> with_batch(std::vector<Value> extents) const;
  Value atoms_along_depth() const;
  Value first_of_atom(Value line, Value number) const;

  bool is_b_, batched_, swizzled_;
  int span_;
  DType type_, scale_type_;
  Value batches_, lines_, depth_, batch_;
  Tensor values_, scales_;
};

}  // namespace kiln::ops
