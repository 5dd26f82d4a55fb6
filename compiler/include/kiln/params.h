// Compile-time parameters of a kernel, such as tile sizes and element types.
#pragma once

#include <kiln/dtype.h>

#include <initializer_list>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace detail {
struct ParamsLog;
}

/// One parameter. Its value is kept as text, as `-D name=value` gives it, and is read when its type is known.
struct Param {
  Param(std::string_view name, int value);
  Param(std::string_view name, double value);
  Param(std::string_view name, bool value);
  Param(std::string_view name, DType value);
  Param(std::string_view name, std::string_view text);
  Param(std::string_view name, const char* text) : Param(name, std::string_view(text)) {}

  bool operator==(const Param&) const = default;

  std::string name, text;
};

/// Parameters by name: `matmul({{"block_m", 64}, {"in", bf16}})`.
///
/// A given parameter that is never read is an error. `kernel` checks that as it ends, so read them before or inside it.
/// Many threads may read one `Params`.
class Params {
 public:
  Params();
  Params(std::initializer_list<Param> given);
  /// A copy has the same values, and none of them has been read.
  Params(const Params& other);
  Params& operator=(const Params& other);
  ~Params();

  /// Gives or replaces one parameter.
  void set(Param param);
  void set(std::string_view name, std::string_view text) { set(Param(name, text)); }
  /// The given parameters, sorted by name.
  const std::vector<Param>& given() const { return given_; }

  /// The parameter's value, or `fallback` if it was not given. Throws `Error` if its text is not of that type.
  int get(std::string_view name, int fallback, std::source_location where = std::source_location::current()) const;
  double get(std::string_view name, double fallback,
             std::source_location where = std::source_location::current()) const;
  bool get(std::string_view name, bool fallback, std::source_location where = std::source_location::current()) const;
  DType get(std::string_view name, DType fallback, std::source_location where = std::source_location::current()) const;

  /// Throws `Error`, suggesting a name that was asked for, if a given parameter has not been read.
  void check_all_read() const;

 private:
  const std::string* find(std::string_view name, std::source_location where) const;

  std::vector<Param> given_;
  std::shared_ptr<detail::ParamsLog> log_;
};

}  // namespace kiln
