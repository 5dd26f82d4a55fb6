// Keeps from MLIR's parser the stored text that would cost it too much memory or stack, or make it crash.
#include <fmt/format.h>
#include <kiln/error.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include "compiler/frontend/checks.h"
#include "compiler/frontend/limits.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

void check_version(StringRef text, const SourceLine& where) {
  while (text.ltrim().starts_with("//")) text = text.ltrim().split('\n').second;
  text = text.ltrim();
  if (!text.consume_front("tile.kernel"))
    throw Error(where, "this is not a stored kernel", "write it with kilnc --emit mlir");
  StringRef after_name = text.split('"').second.split('"').second.ltrim();
  int version = tile::format_version;
  if (after_name.consume_front("version") && !after_name.ltrim().consumeInteger(10, version) &&
      version != tile::format_version) {
    throw Error(where,
                fmt::format("this kernel is stored in version {} of the format, but this Kiln reads version {}",
                            version, tile::format_version),
                "use the Kiln that wrote it, or write it again from its source");
  }
}

// Refuses a value that is used before it is defined. The parser would bind it to a later region's, and read freed
// memory if that region then has an error.
class Names {
 public:
  Names() { scopes_.emplace_back(); }

  void see(StringRef rest, const SourceLine& where) {
    if (rest.starts_with("scf.for")) in_header_ = true;
    switch (rest.front()) {
      case '^': in_label_ = true; break;
      case '(': ++scopes_.back().parentheses; break;
      case ')':
        if (--scopes_.back().parentheses == 0) in_label_ = false;
        break;
      case '{':
        scopes_.push_back({std::exchange(for_next_region_, {})});
        in_header_ = in_label_ = false;
        break;
      case '}':
        if (scopes_.size() > 1) scopes_.pop_back();
        break;
      case '%': see_value(rest, where); break;
      default: break;
    }
  }

 private:
  static bool is_of_name(char letter) { return llvm::isAlnum(letter) || StringRef("_$.-").contains(letter); }

  // Whether a list of results, such as `%a, %b:2 =`, starts here. A header defines one name at a time.
  static bool defines(StringRef rest, bool is_list) {
    constexpr int most_results = 1024;
    for (int count = 0; count < (is_list ? most_results : 1) && rest.consume_front("%"); ++count) {
      rest = rest.drop_while(is_of_name).ltrim();
      if (rest.consume_front(":")) rest = rest.drop_while(llvm::isDigit).ltrim();
      if (!rest.consume_front(",")) return rest.starts_with("=");
      rest = rest.ltrim();
    }
    return false;
  }

  void see_value(StringRef rest, const SourceLine& where) {
    const StringRef name = rest.drop_front().take_while(is_of_name);
    const bool is_argument = !in_label_ && (in_header_ || scopes_.back().parentheses > 0);
    if (in_label_ || defines(rest, !is_argument)) {
      (is_argument ? for_next_region_ : scopes_.back().names).insert(name);
    } else if (llvm::none_of(scopes_, [&](const Scope& scope) { return scope.names.contains(name); })) {
      throw Error(where, fmt::format("%{} is used before it is defined", name.take_front(20).str()), regenerate);
    }
  }

  struct Scope {
    llvm::StringSet<> names;
    int parentheses = 0;
  };

  std::vector<Scope> scopes_;
  llvm::StringSet<> for_next_region_;
  bool in_label_ = false, in_header_ = false;
};

}  // namespace

void check_stored_text(std::string_view text, std::string_view origin) {
  constexpr std::size_t most_bytes = std::size_t{1} << 27, longest_word = 1024, longest_result_number = 6;
  constexpr int most_brackets = most_nesting + 16;
  SourceLine where{std::string(origin), 1};
  if (text.size() > most_bytes) throw Error(where, "this file is larger than any kernel may be", regenerate);
  check_version(text, where);

  int depth = 0;
  Names names;
  for (StringRef rest = text; !rest.empty();) {
    const char letter = rest.front();
    std::size_t length = 1;
    names.see(rest, where);
    if (letter == '"') {
      while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
        length += rest[length] == '\\' ? 2 : 1;
      ++length;
    } else if (rest.starts_with("//")) {
      length = rest.find_first_of("\n\r");
    } else if (rest.starts_with("->")) {
      length = 2;
    } else if (llvm::isAlnum(letter)) {
      const StringRef word = rest.take_while([](char next) { return llvm::isAlnum(next) || next == '_'; });
      length = word.size();
      const bool is_name = rest.data() != text.data() && rest.data()[-1] == '%';
      if (length > longest_word ||
          (!is_name && llvm::is_contained({"affine_map", "affine_set", "dense", "sparse", "dense_resource"}, word))) {
        throw Error(where, fmt::format("'{}' is not part of the stored format", word.take_front(20).str()), regenerate);
      }
    } else if (StringRef("([{<").contains(letter) && ++depth > most_brackets) {
      throw Error(where, fmt::format("loops, branches or brackets are nested more than {} deep", most_nesting),
                  regenerate);
    } else if (StringRef(")]}>").contains(letter)) {
      depth = std::max(depth - 1, 0);
    } else if (letter == '#' && rest.drop_front().take_while(llvm::isDigit).size() > longest_result_number) {
      // The parser would make room for that many results.
      throw Error(where, "no op has this many results", regenerate);
    } else if (depth == 0 && (letter == '#' || letter == '!')) {
      throw Error(where, "aliases are not part of the stored format", regenerate);
    }
    where.line += letter == '\n' ? 1 : 0;
    rest = rest.substr(length);
  }
}

}  // namespace kiln::frontend
