// Reads the names that the author gave to tiles and values out of the source file, so that messages and the printed
// CUDA can use them. Where the file cannot be read, things simply stay unnamed.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::frontend {

class SourceNames {
 public:
  /// Within a statement such as `Tile a = ..., b = ...;` that begins with one of `types`, the name whose initialiser
  /// holds the place. Otherwise nothing. The result points into the file's text, so it also tells declarators apart.
  std::string_view declared_at(std::string_view file, unsigned line, unsigned column,
                               std::initializer_list<std::string_view> types);

 private:
  struct File {
    std::string text;
    std::vector<std::string_view> lines;
  };
  std::map<std::string, File, std::less<>> files_;
};

}  // namespace kiln::frontend
