// A traced kernel, and how a file offers its kernels to kilnc and Python.
#pragma once

#include <kiln/error.h>
#include <kiln/params.h>

#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kiln {

/// The author's line. Forms take it as a last argument that is left out.
using Here = std::source_location;

namespace detail {

struct KernelData;

/// Refers to a callable for the length of one call.
template <class Result>
class Callback {
 public:
  template <class F>
    requires(std::is_invocable_v<F&> && !std::is_same_v<std::remove_cvref_t<F>, Callback>)
  Callback(F& callable)
      : callable_(&callable), call_([](void* self) { return static_cast<Result>((*static_cast<F*>(self))()); }) {}

  Result operator()() const { return call_(callable_); }

 private:
  void* callable_;
  Result (*call_)(void*);
};

}  // namespace detail

/// A program for one block, checked and ready to compile for any target. It never changes and is cheap to copy.
class Kernel {
 public:
  /// Loads what `mlir()` gave, with all the checks of tracing. `origin` names the text in messages. Throws `Error`.
  static Kernel from_mlir(std::string_view text, std::string_view origin = "kernel.mlir");

  const std::string& name() const;
  /// The stored form: versioned text in the tile dialect, with the author's lines.
  const std::string& mlir() const;

 private:
  friend struct detail::KernelData;
  explicit Kernel(std::shared_ptr<const detail::KernelData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::KernelData> data_;
};

namespace detail {

Kernel trace_kernel(std::string_view name, Callback<void> body, Here where);

/// One `KILN_EXPORT`. Those of one program or shared library form a list, the last first.
struct Export {
  const char* name;
  Kernel (*build)(const Params&);
  const Export* previous;
};

[[gnu::visibility("hidden")]] inline const Export* last_export = nullptr;

template <class F>
Kernel build_export(F function, [[maybe_unused]] const Params& params) {
  if constexpr (std::is_invocable_v<F, const Params&>) {
    return function(params);
  } else {
    return function();
  }
}

// These pick out a function that shares its name with a form of the language, such as `sort`.
inline Kernel build_export(Kernel (*function)(const Params&), const Params& params) { return function(params); }
inline Kernel build_export(Kernel (*function)(), const Params& /*params*/) { return function(); }

struct [[gnu::visibility("hidden")]] ExportEntry {
  ExportEntry(const char* name, Kernel (*build)(const Params&)) noexcept : entry{name, build, last_export} {
    last_export = &entry;
  }
  Export entry;
};

extern "C" [[gnu::used, gnu::visibility("default")]] inline const Export* kiln_last_export() { return last_export; }

}  // namespace detail

/// Runs `body` once, at once, and records what it does. Throws `Error` at the author's line for a program that is
/// refused. Threads may trace at the same time, and a body may trace another kernel.
template <class Body>
Kernel kernel(std::string_view name, Body&& body, Here where = Here::current()) {
  auto run = [&] { body(); };
  return detail::trace_kernel(name, run, where);
}

}  // namespace kiln

#define KILN_DETAIL_JOIN(a, b) a##b
#define KILN_DETAIL_ENTRY(line) KILN_DETAIL_JOIN(kiln_export_, line)

/// Offers a `Kernel f()` or `Kernel f(const Params&)` to kilnc and Python under the name `f`. One to a line.
#define KILN_EXPORT(f)                                                  \
  static const ::kiln::detail::ExportEntry KILN_DETAIL_ENTRY(__LINE__)( \
      #f, [](const ::kiln::Params& kiln_params) { return ::kiln::detail::build_export(f, kiln_params); })
