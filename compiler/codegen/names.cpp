#include "compiler/codegen/names.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "compiler/prelude/prelude.h"

namespace kiln::compiler {

std::string Names::take(llvm::StringRef wish) {
  constexpr std::size_t longest = 64;
  std::string stem;
  for (const char letter : wish.take_front(longest)) {
    if (llvm::isAlnum(letter)) {
      stem += letter;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.empty() || llvm::isDigit(stem.front())) stem.insert(0, "v");
  int& suffix = next_suffix_[stem];
  const int first = suffix;
  std::string name;
  do {
    name = suffix == 0 ? stem : fmt::format("{}{}{}", stem, llvm::isDigit(stem.back()) ? "_" : "", suffix);
    if (suffix++ > 0 && is_reserved_name(name)) name += '_';
  } while (is_reserved_name(name) || !taken_.insert(name).second);
  order_.push_back({name, stem, first});
  return name;
}

void Names::release(std::size_t mark) {
  for (; order_.size() > mark; order_.pop_back()) {
    taken_.erase(order_.back().name);
    next_suffix_[order_.back().stem] = order_.back().suffix;
  }
}

std::string as_comment(llvm::StringRef text) {
  std::string line = "// ";
  for (const char letter : text) line += llvm::isPrint(letter) && letter != '\\' && letter != '?' ? letter : '_';
  return line;
}

std::string as_string_literal(llvm::StringRef text) {
  std::string literal = "\"";
  for (const char letter : text) {
    if (letter == '\n') {
      literal += "\\n";
    } else if (llvm::isPrint(letter) && !llvm::StringRef("\\\"?").contains(letter)) {
      literal += letter;
    } else {
      literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
    }
  }
  return literal + '"';
}

std::string as_file_name(llvm::StringRef path) {
  std::string plain;
  for (const char letter : path) plain += llvm::isPrint(letter) && letter != '"' && letter != '\\' ? letter : '_';
  return as_string_literal(plain);
}

}  // namespace kiln::compiler
