// Traces a program and writes its C++ at the same time. Each thing carries the text that names it.
#pragma once

#include <kiln/language.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/fuzz/program.h"

namespace kiln::fuzz {

using Shape = std::vector<int>;

/// A scalar expression. One that reads memory or a variable must be used before the next statement.
struct Term {
  Term(int number) : value(number), text(std::to_string(number)), literal(number) {}
  Term(const Value& value, std::string text, bool compound = false)
      : value(value), text(std::move(text)), compound(compound) {}

  Value value;
  std::string text;
  bool compound = false;
  std::optional<int> literal;
};
using Terms = std::vector<Term>;

/// `a symbol b`, for a C++ operator, or `symbol(a, b)` for a function such as `min`.
Term apply(std::string_view symbol, const Term& a, const Term& b);
inline Term operator+(const Term& a, const Term& b) { return apply("+", a, b); }
inline Term operator-(const Term& a, const Term& b) { return apply("-", a, b); }
inline Term operator*(const Term& a, const Term& b) { return apply("*", a, b); }
inline Term operator/(const Term& a, const Term& b) { return apply("/", a, b); }
inline Term operator%(const Term& a, const Term& b) { return apply("%", a, b); }
/// Never a literal.
Term as(DType type, const Term& term);
Term as_bits(DType type, const Term& term);
Term real(double number);
/// A function of one float, such as "exp2".
Term call(std::string_view function, const Term& term);
Term fused(const Term& a, const Term& b, const Term& c);
Term clamped(const Term& term, const Term& low, const Term& high);
Term power(const Term& base, const Term& exponent);
/// One word of `random_bits`, or `random_uniform` for the word 4.
Term random_word(const Term& seed, const Term& counter, int word);
Term magnitude(const Term& term);
Term choose(const Term& condition, const Term& then, const Term& otherwise);

/// One axis of a slice: nothing for all of it, an index, or a start and a length.
using Part = Terms;

template <class Memory>
struct Place {
  Term operator()(const Terms& indices) const;
  Place slice(const std::vector<Part>& parts) const;
  int rank() const { return static_cast<int>(shape.size()); }

  Memory memory;
  std::string text;
  std::string root;  // the name of the whole
  DType type = f32;
  Shape shape;  // of a view with run-time lengths, its parent's
  bool shared = false;
  bool is_large = false;  // it may hold integers that are not small
};
using Buffer = Place<Tile>;
using Global = Place<Tensor>;

Buffer reshaped(const Buffer& tile, const Shape& shape);
Buffer as_bits(DType type, const Buffer& tile);

struct Variable {
  std::shared_ptr<Var> variable;
  std::string text;

  Term read() const { return {*variable, text}; }
};

class Script {
 public:
  /// Declarations can only be traced outside loops, so asking for a new one adds it to the list and throws this. The
  /// same choices then trace the program again.
  struct Restart {};

  /// Must be made inside `kernel`.
  explicit Script(std::vector<Argument>& arguments);
  std::string source() const;

  Global tensor(Argument argument);
  /// A scalar argument with that value.
  Term run_time(int value);
  /// A dim with that value. Some tensor with dims must have it as an extent.
  Term size(int value);
  Terms start_grid(const Term& x, const Term& y, int threads);

  /// Names it in a statement of its own.
  Term let(const Term& term);
  template <class Memory>
  Place<Memory> let(Place<Memory> view);
  Variable variable(DType type, const Term& initial);
  void assign(const Variable& variable, const Term& term);
  Buffer tile(bool shared, DType type, const Shape& shape);
  Buffer tile(DType type, const Shape& shape, const FragmentLayout& layout);
  Buffer tile(DType type, const Shape& shape, const SharedLayout& layout);

  template <class Memory>
  void store(const Place<Memory>& place, const Terms& indices, const Term& term);
  /// `kind` is "add", "max" or "min".
  template <class Memory>
  void update(std::string_view kind, const Place<Memory>& place, const Terms& indices, const Term& term);
  /// Gives the old value.
  Term swap(const Global& place, const Terms& indices, const Term& expected, const Term& desired);
  void fill(const Buffer& tile, const Term& term);
  void copy(const Buffer& from, const Buffer& to);
  void copy_in(const Global& from, const Terms& start, const Buffer& to);
  void copy_out(const Buffer& from, const Global& to, const Terms& start);
  void add_out(const Buffer& from, const Global& to, const Terms& start);
  void gemm(const Buffer& a, const std::optional<Buffer>& meta, const Buffer& b, const Buffer& c,
            const GemmOptions& options);
  /// `form` is "reduce_sum", "reduce_max", "reduce_min" or "cumsum".
  void along(std::string_view form, const Buffer& from, const Buffer& to, int axis, const ReduceOptions& options = {});
  /// Reduces with `apply(symbol, a, b)`.
  void combine(std::string_view symbol, int identity, const Buffer& from, const Buffer& to, int axis,
               const ReduceOptions& options);
  /// It is a `top_k` if `to` is shorter.
  void sort(const Buffer& from, const Buffer& to, const std::optional<Buffer>& places, int axis, bool descending);
  void argmax(const Buffer& from, const Buffer& to, const Buffer& places, int axis);

  using Body = std::function<void()>;
  void serial(const Term& begin, const Term& end, const Term& step, const std::function<void(const Term&)>& body);
  void pipelined(const Term& trips, int stages, const std::function<void(const Term&)>& body);
  /// Gives the body one index for each extent.
  void parallel(const Terms& extents, const std::function<void(const Terms&)>& body,
                const std::optional<FragmentLayout>& layout = {});
  void branch(const Term& condition, const Body& then, const Body& otherwise = {});
  void break_if(const Term& condition);
  /// Counts `variable` down to zero.
  void count_down(const Variable& variable, const Body& body);

 private:
  std::string name(std::string_view stem);
  void write(const std::string& line);
  void indented(const Body& body);
  void loop(const Loop<1>& range, const std::string& text, const std::function<void(const Term&)>& body);
  Term declared_size(int value);
  Term declared_scalar(const std::string& title, DType type);
  Tensor declared_tensor(const Argument& argument);

  std::vector<Argument>& arguments_;
  std::vector<Global> tensors_;
  std::size_t tensors_used_ = 0;
  std::map<int, Term> scalars_, sizes_;
  std::map<std::string, int, std::less<>> counts_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace kiln::fuzz
