// Arithmetic on the scalars of a kernel. docs/language.md has the rules for types.
#pragma once

#include <kiln/value.h>

#include <concepts>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kiln {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

// `/` and `%` truncate. `&&` and `||` evaluate both sides. A shift has the type of its left side.
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator%(const Operand& a, const Operand& b);
Value operator&(const Operand& a, const Operand& b);
Value operator|(const Operand& a, const Operand& b);
Value operator^(const Operand& a, const Operand& b);
Value operator<<(const Operand& a, const Operand& b);
Value operator>>(const Operand& a, const Operand& b);
Value operator==(const Operand& a, const Operand& b);
Value operator!=(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);
Value operator&&(const Operand& a, const Operand& b);
Value operator||(const Operand& a, const Operand& b);
Value operator+(const Operand& a);
Value operator-(const Operand& a);
Value operator~(const Operand& a);
Value operator!(const Operand& a);

namespace detail {

template <class T>
concept Assignable = Traced<T> && std::is_assignable_v<T, Operand>;

Value minimum(const Value& a, const Value& b, Here where);
Value maximum(const Value& a, const Value& b, Here where);
Value inline_cuda(DType type, std::string_view text, const Operands& values, Here where);

}  // namespace detail

template <detail::Assignable T>
void operator+=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) + b, b.where());
}
template <detail::Assignable T>
void operator-=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) - b, b.where());
}
template <detail::Assignable T>
void operator*=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) * b, b.where());
}
template <detail::Assignable T>
void operator/=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) / b, b.where());
}
template <detail::Assignable T>
void operator%=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) % b, b.where());
}
template <detail::Assignable T>
void operator&=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) & b, b.where());
}
template <detail::Assignable T>
void operator|=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) | b, b.where());
}
template <detail::Assignable T>
void operator^=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) ^ b, b.where());
}
template <detail::Assignable T>
void operator<<=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) << b, b.where());
}
template <detail::Assignable T>
void operator>>=(T&& a, const Operand& b) {
  std::forward<T>(a) = Operand(Operand(a, b.where()) >> b, b.where());
}

/// Both sides are evaluated.
Value select(const Operand& condition, const Operand& then, const Operand& otherwise);
Value cast(DType type, const Operand& value);
/// The same bits as another type of the same width.
Value bitcast(DType type, const Operand& value);

Value floor_div(const Operand& a, const Operand& b);
Value ceil_div(const Operand& a, const Operand& b);

template <std::integral A, std::integral B>
constexpr std::common_type_t<A, B> floor_div(A a, B b) {
  return a / b - (a % b != 0 && std::cmp_less(+a, 0) != std::cmp_less(+b, 0) ? 1 : 0);
}
template <std::integral A, std::integral B>
constexpr std::common_type_t<A, B> ceil_div(A a, B b) {
  return a / b + (a % b != 0 && std::cmp_less(+a, 0) == std::cmp_less(+b, 0) ? 1 : 0);
}
template <std::integral A, std::integral B>
constexpr std::common_type_t<A, B> floor_mod(A a, B b) {
  return a % b + (a % b != 0 && std::cmp_less(+a, 0) != std::cmp_less(+b, 0) ? b : 0);
}

// `min` and `max` ignore a NaN operand. The overloads for two of a kind win over the standard library's.
template <detail::Number A, detail::Number B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  const std::common_type_t<A, B> first = a, second = b;
  return first != first || second < first ? second : first;  // NOLINT(misc-redundant-expression): tests for NaN
}
template <detail::Scalar A, detail::Scalar B>
  requires(detail::Traced<A> || detail::Traced<B>)
Value min(A a, B b, Here where = Here::current()) {
  return detail::minimum(Operand(a, where).value(), Operand(b, where).value(), where);
}
inline Value min(const Value& a, const Value& b, Here where = Here::current()) {
  return min<Value, Value>(a, b, where);
}
inline Value min(const Element& a, const Element& b, Here where = Here::current()) {
  return min<Element, Element>(a, b, where);
}
inline Value min(const Var& a, const Var& b, Here where = Here::current()) { return min<Var, Var>(a, b, where); }

template <detail::Number A, detail::Number B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  const std::common_type_t<A, B> first = a, second = b;
  return first != first || second > first ? second : first;  // NOLINT(misc-redundant-expression): tests for NaN
}
template <detail::Scalar A, detail::Scalar B>
  requires(detail::Traced<A> || detail::Traced<B>)
Value max(A a, B b, Here where = Here::current()) {
  return detail::maximum(Operand(a, where).value(), Operand(b, where).value(), where);
}
inline Value max(const Value& a, const Value& b, Here where = Here::current()) {
  return max<Value, Value>(a, b, where);
}
inline Value max(const Element& a, const Element& b, Here where = Here::current()) {
  return max<Element, Element>(a, b, where);
}
inline Value max(const Var& a, const Var& b, Here where = Here::current()) { return max<Var, Var>(a, b, where); }

Value abs(const Operand& x);
/// `a * b + c`, rounded once in `f32` and `f64`.
Value fma(const Operand& a, const Operand& b, const Operand& c);

// These give `f32` for an integer. `round` takes halves away from zero, and `rint` to the even side.
Value exp(const Operand& x);
Value exp2(const Operand& x);
Value log(const Operand& x);
Value log2(const Operand& x);
Value sqrt(const Operand& x);
Value rsqrt(const Operand& x);
Value tanh(const Operand& x);
Value erf(const Operand& x);
Value sin(const Operand& x);
Value cos(const Operand& x);
Value floor(const Operand& x);
Value ceil(const Operand& x);
Value round(const Operand& x);
Value rint(const Operand& x);

// These are templates so that a program's own function of the same name wins over them.

/// The remainder of `floor_div`, which has the sign of `b`.
template <class = void>
Value floor_mod(const Operand& a, const Operand& b);
/// `min(max(x, low), high)`, so a NaN gives `low`.
template <class = void>
Value clamp(const Operand& x, const Operand& low, const Operand& high);
template <class = void>
Value isnan(const Operand& x);
/// Gives `f32` for integers.
template <class = void>
Value pow(const Operand& base, const Operand& exponent);
/// One instruction, with a relative error of 2^-11 at most, even in a `precise` kernel. On `f64` it is `tanh`.
template <class = void>
Value fast_tanh(const Operand& x);

namespace detail::by_argument {
/// `1 / (1 + exp(-x))`. Call it without `kiln::`. That leaves the name free for a program's own lambda, in any scope.
template <class = void>
Value sigmoid(const Operand& x);
}  // namespace detail::by_argument

/// `value`, with the promise that it is a multiple of `factor`. The reference interpreter checks it.
Value multiple_of(const Operand& value, int factor);

/// A CUDA expression of `type`, in which `{0}`, `{1}`, ... stand for `values`. The reference interpreter cannot run it.
template <detail::Scalar... Ts>
Value inline_cuda(DType type, detail::Located<std::string_view> text, Ts... values) {
  return detail::inline_cuda(type, text.value, {Operand(values, text.where)...}, text.where);
}

}  // namespace kiln
