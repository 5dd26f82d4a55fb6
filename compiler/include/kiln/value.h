// The scalars of a kernel: values, variables and elements.
#pragma once

#include <kiln/dtype.h>
#include <kiln/kernel.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln {

class Operand;
class Value;
class Var;

namespace detail {

struct Access;

/// Identifies the loop or branch being traced; 0 outside all.
std::uint64_t current_scope() noexcept;

/// Something that a trace recorded. `home` is the scope in which this C++ object was made.
struct Handle {
  Handle() noexcept = default;
  Handle(const Handle& other) noexcept : trace(other.trace), number(other.number) {}
  Handle& operator=(const Handle&) = delete;
  ~Handle() = default;

  /// Throws if this was made outside the current loop or branch. `kind` is the class's name.
  void assign(const Handle& other, const char* kind, Here where);

  std::uint64_t trace = 0, number = 0, home = current_scope();
};

/// An argument and the line of the call, for operators, which can take no default argument.
template <class T>
struct Located {
  template <class From>
    requires std::is_convertible_v<const From&, T>
  Located(const From& from, Here where = Here::current()) : value(from), where(where) {}

  T value;
  Here where;
};

template <class T>
concept Number = std::is_arithmetic_v<T>;
template <class T>
concept Traced = std::is_base_of_v<Value, std::remove_cvref_t<T>> || std::is_same_v<std::remove_cvref_t<T>, Var>;
template <class T>
concept Scalar = Number<T> || Traced<T>;

namespace by_argument {
/// Lets a call on a traced scalar find the functions of this namespace, which `using namespace kiln` does not show.
struct Found {};
}  // namespace by_argument

}  // namespace detail

/// A scalar that never changes. Made from a C++ number it is a literal, which takes the type of what it meets.
/// It is no `bool`, because a C++ `if` acts while tracing: use `if_`, `while_` or `select`.
class Value : detail::by_argument::Found {
 public:
  /// Holds nothing until it is assigned.
  Value() noexcept = default;
  Value(const Value&) noexcept = default;
  template <detail::Number T>
  Value(T number) noexcept {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = Kind::real;
      handle_.number = __builtin_bit_cast(std::uint64_t, static_cast<double>(number));
    } else {
      kind_ = std::is_same_v<T, bool> ? Kind::truth : std::is_signed_v<T> ? Kind::integer : Kind::natural;
      handle_.number = static_cast<std::uint64_t>(+number);
    }
  }
  /// What the variable holds now.
  Value(const Var& variable, Here where = Here::current());
  ~Value() = default;

  /// Names another value. It is an error if this one was declared outside the current loop or branch.
  Value& operator=(const Operand& other) &;
  Value& operator=(const Value&) && = delete;
  /// For the implicit assignment of a struct, which allows no conversion. Plain ones take the form that knows its line.
  template <std::same_as<const Value> T>
  Value& operator=(T& other) & {
    return *this = {other, Here()};
  }

  /// A literal alone is `boolean`, `f32`, or the first of `i32`, `i64` and `u64` that holds it.
  DType dtype(Here where = Here::current()) const;

 private:
  friend struct detail::Access;
  enum class Kind : std::uint8_t { traced, truth, integer, natural, real };

  detail::Handle handle_;
  Kind kind_ = Kind::traced;
};

/// What forms take for a scalar: a `Value`, `Var`, element or C++ number, and the line that it stands on.
class Operand {
 public:
  // Numbers are taken by value here and everywhere, so that a lambda need not capture a constant.
  template <detail::Number T>
  Operand(T number, Here where = Here::current()) : value_(number), where_(where) {}
  Operand(const Value& value, Here where = Here::current()) : value_(value), where_(where) {}
  template <std::same_as<Var> T>
  Operand(const T& variable, Here where = Here::current()) : value_(variable, where), where_(where) {}

  const Value& value() const { return value_; }
  Here where() const { return where_; }

 private:
  Value value_;
  Here where_;
};

/// Extents or indices: a list in braces, or a vector where the rank is not fixed.
class Operands {
 public:
  Operands(std::initializer_list<Operand> list) {
    for (const Operand& operand : list) values_.push_back(operand.value());
  }
  template <detail::Scalar T>
  Operands(const std::vector<T>& list) : values_(list.begin(), list.end()) {}

  const std::vector<Value>& values() const { return values_; }

 private:
  std::vector<Value> values_;
};

/// A mutable scalar. As in C++, a copy is another variable. One from outside a `parallel` cannot be assigned in it.
class Var : detail::by_argument::Found {
 public:
  /// Takes its type from the first assignment, which must be in the same loop or branch.
  Var() noexcept = default;
  Var(const Var& other, Here where = Here::current());
  Var(Var&& other) noexcept : handle_(other.handle_) { other.handle_.trace = 0; }
  ~Var() = default;

  /// Converts to the variable's type.
  Var& operator=(const Operand& value) &;
  Var& operator=(const Var&) && = delete;
  template <std::same_as<const Var> T>
  Var& operator=(T& other) & {
    return *this = Operand{other, Here()};
  }

  DType dtype(Here where = Here::current()) const { return Value(*this, where).dtype(where); }

 private:
  friend struct detail::Access;
  detail::Handle handle_;
};

Var var(DType type, const Operand& initial);

/// What `x(i, j)` gives: the element's value at that moment, and a place to assign. Once named, it is only the value.
class Element : public Value {
 public:
  Element(const Element&) noexcept = default;
  ~Element();

  /// Converts to the element type.
  void operator=(const Operand& value) &&;  // NOLINT(misc-unconventional-assign-operator): a store gives nothing
  Element& operator=(const Element&) & = delete;

 private:
  friend struct detail::Access;
  explicit Element(const Value& value) : Value(value) {}
};

/// Gives `value` a name in the printed source.
Value named(std::string_view name, const Operand& value);
/// `var`, with a name in the printed source.
Var var(std::string_view name, DType type, const Operand& initial);

}  // namespace kiln
