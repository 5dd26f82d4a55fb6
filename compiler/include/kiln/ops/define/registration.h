// Makes an operator known by its name: to C, Python, the catalogue and the tuner. Its file ends in
//
//     const Registration registration({"scale", "`out = factor * x`."}, scale, {"x", written("out")},
//                                     scale_configurations, Option{"factor", &ScaleOptions::factor});
//
// The kinds of the parameters, and the options' defaults, are those of the C++ function.
#pragma once

#include <kiln/ops/catalogue.h>
#include <kiln/ops/define/launcher.h>

#include <array>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace kiln::ops {

/// One parameter's part of a call by name. Asking for what is missing, or of another kind, throws `Error`.
struct Given {
  Checks check;
  std::string_view name;
  const Argument& argument;

  bool is_there() const { return !std::holds_alternative<std::monostate>(argument); }
  const TensorView& tensor() const;
  const Hook& hook() const;
  /// A keyword as text.
  std::string text() const;
};

/// How a parameter of this type is given: its `kind`, and `read`.
template <class Type>
struct Passed {
  static_assert(std::is_same_v<Type, bool> || std::is_same_v<Type, int> || std::is_same_v<Type, double>);
  static constexpr auto kind = std::is_same_v<Type, bool>  ? Parameter::Kind::truth
                               : std::is_same_v<Type, int> ? Parameter::Kind::whole
                                                           : Parameter::Kind::real;
  static Type read(const Given& given) {
    const auto* held = std::get_if<std::conditional_t<std::is_same_v<Type, int>, std::int64_t, Type>>(&given.argument);
    if (held != nullptr && *held == static_cast<Type>(*held)) return static_cast<Type>(*held);
    return Params{{given.name, given.text()}}.get(given.name, Type(), {});
  }
};

template <>
struct Passed<TensorView> {
  static constexpr auto kind = Parameter::Kind::tensor;
  static TensorView read(const Given& given) { return given.tensor(); }
};

template <>
struct Passed<Hook> {
  static constexpr auto kind = Parameter::Kind::hook;
  static Hook read(const Given& given) { return given.hook(); }
};

template <>
struct Passed<Factor> {
  static constexpr auto kind = Parameter::Kind::factor;
  static Factor read(const Given& given) {
    const bool is_operand = std::holds_alternative<TensorView>(given.argument);
    return is_operand ? Factor(given.tensor()) : Factor(Passed<double>::read(given));
  }
};

template <class Type>
struct Passed<std::optional<Type>> {
  static constexpr auto kind = Passed<Type>::kind;
  static std::optional<Type> read(const Given& given) {
    return given.is_there() ? std::optional(Passed<Type>::read(given)) : std::nullopt;
  }
};

struct Name {
  Name(const char* text, bool is_written = false) : text(text), is_written(is_written) {}

  const char* text;
  bool is_written;
};

inline Name written(const char* name) { return {name, true}; }

template <class Options, class Type>
struct Option {
  Option(Name name, Type Options::* member) : name(name), member(member) {}

  Name name;
  Type Options::* member;
};

/// An operator's entries in the catalogue. Each sample is small, ragged against its tiles, and has no extent of 1 by
/// choice.
using Configurations = std::vector<Description> (*)(const Machine&);

/// A constant at namespace scope.
class Registration {
 public:
  using Call = std::function<void(std::span<const Argument>, const CallOptions&)>;
  struct Title {
    const char *name, *summary;
  };

  /// The last parameter of `function` is its options, and `names` are those of the others.
  template <class... Types, class... Members>
  Registration(Title title, void (*function)(Types...), const std::array<Name, sizeof...(Types) - 1>& names,
               Configurations configurations, Members... members) {
    using All = std::tuple<std::remove_cvref_t<Types>...>;
    [&]<std::size_t... At>(std::index_sequence<At...>) {
      const auto call = [=](std::span<const Argument> arguments, const CallOptions& call_options) {
        const auto given = [&](Name name, std::size_t at) {
          return Given{Checks(title.name), name.text, arguments[at]};
        };
        std::tuple_element_t<sizeof...(At), All> options;
        options.call = call_options;
        [[maybe_unused]] std::size_t next = sizeof...(At);
        (set(options.*members.member, given(members.name, next++)), ...);
        // The braces read them in order.
        std::apply(function,
                   All{Passed<std::tuple_element_t<At, All>>::read(given(names[At], At))..., std::move(options)});
      };
      add(title, {describe<std::tuple_element_t<At, All>>(names[At])..., describe(members)...}, call, configurations);
    }(std::make_index_sequence<sizeof...(Types) - 1>());
  }

 private:
  static void add(Title title, std::vector<Parameter> schema, Call call, Configurations configurations);

  template <class Type>
  static void set(Type& member, const Given& given) {
    if (given.is_there()) member = Passed<Type>::read(given);
  }
  template <class Type>
  static Parameter describe(Name name) {
    return {name.text, Passed<Type>::kind, std::is_convertible_v<std::nullopt_t, Type>, name.is_written};
  }
  template <class Options, class Type>
  static Parameter describe(const Option<Options, Type>& option) {
    Parameter made = {option.name.text, Passed<Type>::kind, true, option.name.is_written, true};
    if constexpr (std::is_arithmetic_v<Type>) made.fallback = Options().*option.member;
    if constexpr (std::is_same_v<Type, Factor>) made.fallback = std::get<double>(Options().*option.member);
    return made;
  }
};

}  // namespace kiln::ops
