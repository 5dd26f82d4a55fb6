// Makes random programs that are valid and exact.
//
// Tiles and tensors that are read hold small integers, or are marked as large: those only ever gain sums, stay below
// 2^24, and are made small again when they are read. Each block writes its own part of each tensor, apart from atomics
// whose order cannot matter. Choices are drawn in separate statements, so that a seed means the same under each
// compiler.
#pragma once

#include "tools/fuzz/script.h"

namespace kiln::fuzz {

class Generator {
 public:
  Generator(Choices& choices, Script& script, int sm_count) : choices_(choices), script_(script), sm_count_(sm_count) {}

  void program();

 private:
  /// What the statement being made can see.
  struct Visible {
    std::vector<Buffer> tiles;
    Terms integers;
    std::vector<Variable> variables;
    std::optional<Term> trip;  // of the innermost loop
    int depth = 0, shared_bytes = 0;
    // In a parallel loop.
    Terms axes;
    Shape extents;
    std::string written;  // the root that other iterations write
  };
  struct Product;

  // expressions.cpp
  Term number(int value);
  Term integer();
  Term condition();
  Term index_below(int extent, int axis);
  Term element(DType type);
  Term expression(DType type, int depth);
  Term function_value(const Term& argument);
  Term small_value(DType destination);
  Term any_value(const Term& index, int depth);

  // places.cpp
  DType element_type();
  Shape tile_shape();
  Global declare(Argument::Kind kind, DType type, const Shape& extents, Argument::Content content = {});
  Global readable(DType type, const Shape& window);
  Global scratch(DType type, const Shape& window);
  Global part_of(const Global& tensor);
  Terms start_in(const Global& tensor, const Shape& window, bool may_be_far = true);
  Buffer new_tile(DType type, const Shape& shape, int shared_percent);
  Buffer new_written_tile(DType type, const Shape& shape, int shared_percent);
  Buffer part_of(const Buffer& tile);
  std::optional<Buffer> find_tile(const std::function<bool(const Buffer&)>& fits);
  Buffer some_tile();
  /// Whether a copy keeps small integers small.
  static bool keeps_small(DType from, DType to) { return !is_signed_integer(from) || !is_unsigned_integer(to); }

  // layouts.cpp
  /// Nothing if a thread would hold so much that NVRTC takes minutes.
  std::optional<FragmentLayout> fragment_layout(const Shape& shape);
  SharedLayout shared_layout(DType type, const Shape& shape);

  // extremes.cpp
  Term far_integer();
  Term overflowing_integer();
  void far_loop(const std::function<void(const Term&)>& trip);
  void softmax();
  void any_bits_atomics();

  // collectives.cpp
  void reduction();
  void running_total();
  void own_reduction();
  void sorting();

  // views.cpp
  /// Another shape with as many elements.
  Shape reshape_of(const Shape& shape);
  /// A view of a new tile of another shape, and perhaps of another type.
  Buffer new_view(DType type, const Shape& shape, bool shared);
  void any_bits_views();

  // statements.cpp
  void scope(const std::function<void()>& body);
  void statements(int percent);
  void statement();
  void each_element(const Shape& shape, const std::string& written, const std::function<void(const Terms&)>& body);
  void write(const Buffer& tile, bool first);
  void write_elements(const Buffer& tile, bool first);
  void write_scratch();
  void pass_through_workspace();
  void atomics();
  void scalars();
  void control();
  void leave();
  void show(const Buffer& tile);

  // loads.cpp
  using RowIndex = std::function<Term(const Term&)>;
  /// Gives each of a tile's `rows` one of a tensor's `extent`, or one out of range.
  RowIndex row_index(int rows, int extent, const Term& first);
  void copy_in_pieces(const Global& from, const Terms& start, const Buffer& to);

  // products.cpp
  Product plan_product(int m, int n);
  void small_product();
  void tiled_product(const Global& out, int m, int n);
  void product_loop(const Product& plan, const Buffer& c, const Shape& size, const Term& row, const Term& column);
  void epilogue(const Buffer& c, const Global& out, const Terms& start);

  Choices& choices_;
  Script& script_;
  int sm_count_;
  Visible visible_;
  std::vector<Global> inputs_, scratches_;
  Terms place_;  // the block's x and y, and its number
  int columns_ = 1, rows_ = 1, threads_ = 128, statements_left_ = 12;
  bool wide_ = false, far_ = false;  // some indices overflow i32; some windows and loops lie at its ends
  bool tuned_ = false;               // the product has the threads, shapes and alignment that Hopper's schedules need
};

}  // namespace kiln::fuzz
