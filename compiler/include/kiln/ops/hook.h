// Your own functions inside the operators' kernels. docs/operators/hooks.md has the rules.
#pragma once

#include <kiln/language.h>
#include <kiln/view.h>

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kiln::ops {

/// What one parameter of a hook receives, as its type says.
enum class Takes : std::uint8_t { value, tensor, batch, head, row, column, query, key };

template <Takes Which>
struct Index : Value {};
using Batch = Index<Takes::batch>;
using Head = Index<Takes::head>;
using Row = Index<Takes::row>;
using Column = Index<Takes::column>;
using Query = Index<Takes::query>;
using Key = Index<Takes::key>;

namespace detail {

struct HookState;

/// One for each parameter, of which the parameter's type picks a member.
struct HookArgument {
  Value value;
  Tensor tensor;
};
using HookBody = std::function<Value(std::span<const HookArgument>)>;

constexpr Takes takes(std::type_identity<Value> /*type*/) { return Takes::value; }
constexpr Takes takes(std::type_identity<Tensor> /*type*/) { return Takes::tensor; }
template <Takes Which>
constexpr Takes takes(std::type_identity<Index<Which>> /*type*/) {
  return Which;
}

template <class Type>
Type pick(const HookArgument& argument) {
  if constexpr (std::is_same_v<Type, Tensor>) {
    return argument.tensor;
  } else {
    return Type{argument.value};
  }
}

}  // namespace detail

/// A function of the language, and the tensors that it reads. Copies are cheap, and threads may share them.
///
///     const ops::Hook add = [](Value x, ops::Row i, ops::Column j, Tensor other) { return x + other(i, j); };
///     ops::gemm(a, b, out, {.epilogue = add(residual)});
class Hook {
 public:
  /// No function.
  Hook() = default;
  /// The parameters of `function` are `Value`s, indices and `Tensor`s, in any order. None may be `auto`.
  template <class F>
    requires(!std::is_same_v<F, Hook> && requires(F function) { std::function(function); })
  Hook(F function, Here where = Here::current()) : Hook(std::function(function), identity_of(function), where) {}

  /// The one that a `.cpp` offers by `KILN_EXPORT_HOOK(name)`. The file is built and executed, as kilnc does it.
  static Hook load(const std::filesystem::path& file, std::string_view name,
                   const std::vector<std::filesystem::path>& include_folders = {});

  /// The same function, with a view for each of its `Tensor`s.
  template <std::convertible_to<TensorView>... Views>
  Hook operator()(const Views&... views) const {
    return reading({views...});
  }
  Hook reading(std::vector<TensorView> views) const;

  explicit operator bool() const { return state_ != nullptr; }
  /// How many of its parameters take that.
  int count(Takes what) const;
  const std::vector<TensorView>& tensors() const { return tensors_; }

  /// For Kiln's own tools.
  detail::HookState& state() const { return *state_; }

 private:
  template <class Result, class... Types>
  Hook(std::function<Result(Types...)> function, const void* identity, Here where)
      : Hook(identity, {detail::takes(std::type_identity<std::remove_cvref_t<Types>>())...}, where,
             [function = std::move(function)]([[maybe_unused]] std::span<const detail::HookArgument> arguments) {
               return [&]<std::size_t... At>(std::index_sequence<At...>) {
                 return Value(function(detail::pick<std::remove_cvref_t<Types>>(arguments[At])...));
               }(std::index_sequence_for<Types...>());
             }) {}
  Hook(const void* identity, std::vector<Takes> parameters, Here where, detail::HookBody body);

  // What tells a function without state from all others, so that it is traced once however often it is converted.
  template <class F>
  static const void* identity_of([[maybe_unused]] const F& function) {
    static char of_type = 0;
    if constexpr (std::is_pointer_v<F>) return reinterpret_cast<const void*>(function);
    return std::is_empty_v<F> ? &of_type : nullptr;
  }

  std::shared_ptr<detail::HookState> state_;
  std::vector<TensorView> tensors_;
};

}  // namespace kiln::ops

/// Offers the function, lambda or `Hook` named `f` to kilnc, C and Python.
#define KILN_EXPORT_HOOK(f) \
  extern "C" [[gnu::visibility("default")]] void kiln_hook_##f(::kiln::ops::Hook* kiln_hook) { *kiln_hook = f; }
