// Kiln's exceptions.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace kiln {

/// A place in the author's program. `line` is 0 where none is known.
struct SourceLine {
  std::string file;
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

/// A mistake in a program, its arguments or the installation. `what()` reads
///
///     file.cpp:21: error: the rule that was broken
///       note: the facts
///       help: the way out
class Error : public std::runtime_error {
 public:
  /// An error that belongs to no line. `what()` is `message` itself.
  explicit Error(const std::string& message) : std::runtime_error(message) {}
  Error(SourceLine where, const std::string& message, const std::string& help = {},
        const std::vector<std::string>& notes = {});

  const SourceLine& where() const { return where_; }

 private:
  SourceLine where_;
};

/// A fault in Kiln itself, never the author's.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& message);
};

}  // namespace kiln
