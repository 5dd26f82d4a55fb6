// Reads the names that the author gave to tiles and values out of the source file, so that messages and the printed
// CUDA can use them. Where the file cannot be read, things simply stay unnamed.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>

#include <string>

namespace kiln::frontend {

class SourceNames {
 public:
  /// For a line such as `Tile a = ..., b = ...;` that declares `type`s and ends there, the name whose initialiser holds
  /// `column`. Otherwise nothing. The result points into the line, so it also tells declarators apart.
  llvm::StringRef declared_at(llvm::StringRef file, unsigned line, unsigned column, llvm::StringRef type);

 private:
  struct File {
    std::string text;
    llvm::SmallVector<llvm::StringRef, 0> lines;
  };
  llvm::StringMap<File> files_;
};

}  // namespace kiln::frontend
