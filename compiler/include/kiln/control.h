// Loops and branches that act at run time, and debugging.
#pragma once

#include <kiln/tile.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kiln {

namespace detail {

struct LoopPlan {
  std::vector<Value> bounds;  // begin, end and step; or the extents of a parallel loop
  bool parallel = false;
  std::optional<int> stages;
  std::optional<FragmentLayout> layout;
  Here where;
};

/// The one trip that C++ makes through a loop's body. It notices a trip that is cut short.
class Trip {
 public:
  explicit Trip(const LoopPlan& plan);
  Trip(const Trip&) = delete;
  Trip& operator=(const Trip&) = delete;
  ~Trip();

  void operator++();
  bool operator!=(std::nullptr_t) const { return scope_ != 0; }

 protected:
  const Value& index(std::size_t axis) const { return indices_[axis]; }

 private:
  std::uint64_t scope_ = 0;
  std::vector<Value> indices_;
};

void branch(const Operand& condition, Callback<void> then, const Callback<void>* otherwise);
void repeat(Callback<Value> test, Callback<void> body, Here where);

/// A scalar or a tile.
struct Printed {
  template <Scalar T>
  Printed(const T& scalar, Here where) : value(Operand(scalar, where).value()) {}
  Printed(const Tile& whole, Here /*where*/) : tile(whole) {}

  Value value;
  std::optional<Tile> tile;
};
void print(std::string_view format, const std::vector<Printed>& values, Here where);

}  // namespace detail

/// A loop over N axes, for a C++ range `for`. Its body must run to the end: no `break` and no `return`. See `break_if`.
template <std::size_t N>
class Loop {
  class Iterator : public detail::Trip {
   public:
    using Trip::Trip;
    auto operator*() const {
      if constexpr (N == 1) {
        return index(0);
      } else {
        return [&]<std::size_t... I>(std::index_sequence<I...>) {
          return std::array<Value, N>{index(I)...};
        }(std::make_index_sequence<N>());
      }
    }
  };

 public:
  explicit Loop(detail::LoopPlan plan) : plan_(std::move(plan)) {}

  Iterator begin() const { return Iterator(plan_); }
  std::nullptr_t end() const { return nullptr; }

  /// The same `parallel` loop, with its iterations spread over the threads as `layout` says.
  Loop with_layout(const FragmentLayout& layout) const {
    Loop loop = *this;
    loop.plan_.layout = layout;
    return loop;
  }

 private:
  detail::LoopPlan plan_;
};

/// Counts from `begin` up to `end`, or down for a negative constant step. Bounds are read once, on entry. A run-time
/// step below 1 makes no trips.
inline Loop<1> serial(const Operand& begin, const Operand& end, const Operand& step = 1) {
  return Loop<1>({{begin.value(), end.value(), step.value()}, false, {}, {}, end.where()});
}
inline Loop<1> serial(const Operand& end) { return serial(0, end); }

/// A serial loop whose loads may run up to `stages - 1` trips ahead.
inline Loop<1> pipelined(const Operand& trips, int stages) {
  return Loop<1>({{0, trips.value(), 1}, false, stages, {}, trips.where()});
}

/// Independent iterations over one to four axes, spread over the threads. It may hold no operation on whole tiles.
template <detail::Scalar... Ts>
  requires(sizeof...(Ts) < 4)
Loop<1 + sizeof...(Ts)> parallel(const Operand& first, Ts... rest) {
  return Loop<1 + sizeof...(Ts)>(
      {{first.value(), Operand(rest, first.where()).value()...}, true, {}, {}, first.where()});
}

template <class Then>
void if_(const Operand& condition, Then&& then) {  // NOLINT(readability-identifier-naming): `if` is taken
  auto first = [&] { then(); };
  detail::branch(condition, first, nullptr);
}

template <class Then, class Otherwise>
void if_(const Operand& condition, Then&& then, Otherwise&& otherwise) {  // NOLINT(readability-identifier-naming)
  auto first = [&] { then(); };
  auto second = [&] { otherwise(); };
  const detail::Callback<void> callback(second);
  detail::branch(condition, first, &callback);
}

/// Runs `body` for as long as `test` returns true.
template <class Test, class Body>
void while_(Test&& test, Body&& body, Here where = Here::current()) {  // NOLINT(readability-identifier-naming)
  auto first = [&] { return Operand(test(), where).value(); };
  auto second = [&] { body(); };
  detail::repeat(first, second, where);
}

/// Where `condition` holds, leaves the innermost `serial`, `pipelined` or `while_` loop at once.
void break_if(const Operand& condition);

/// Prints a line in which each `{}` stands for a scalar or a whole tile. `{{` and `}}` give braces.
template <class... Ts>
  requires((detail::Scalar<Ts> || std::is_same_v<Ts, Tile>) && ...)
void print(detail::Located<std::string_view> format, Ts... values) {
  detail::print(format.value, {detail::Printed(values, format.where)...}, format.where);
}

/// Stops the kernel with `text` unless `condition` holds.
void assert_(const Operand& condition, std::string_view text);  // NOLINT(readability-identifier-naming)

}  // namespace kiln
