// Turns the author's words into identifiers, comments and string literals that stay what they are.
#pragma once

#include <llvm/ADT/StringSet.h>

#include <string>
#include <vector>

namespace kiln::compiler {

/// Hands out identifiers that differ from every other in scope, and from those that C++, CUDA and the prelude take.
class Names {
 public:
  std::string take(llvm::StringRef wish);
  /// `release(mark())` frees the names taken in between.
  std::size_t mark() const { return order_.size(); }
  void release(std::size_t mark);

 private:
  llvm::StringSet<> taken_;
  llvm::StringMap<int> next_suffix_;
  struct Entry {
    std::string name, stem;
    int suffix;
  };
  std::vector<Entry> order_;
};

std::string as_comment(llvm::StringRef text);
std::string as_string_literal(llvm::StringRef text);
/// A literal for `#line`. NVRTC copies it into PTX as it is, so what PTX cannot hold is replaced.
std::string as_file_name(llvm::StringRef path);

}  // namespace kiln::compiler
