#include "compiler/frontend/source_names.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/frontend/limits.h"
#include "runtime/support/system.h"

namespace kiln::frontend {

using llvm::StringRef;

namespace {

// The name in ` name = ...`.
StringRef declared_by(StringRef declarator) {
  declarator = declarator.ltrim();
  const StringRef name = declarator.take_while([](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
  const bool is_name = !name.empty() && !llvm::isDigit(name.front()) && name.size() <= most_name_length;
  return is_name && declarator.drop_front(name.size()).ltrim().starts_with("=") ? name : StringRef();
}

}  // namespace

StringRef SourceNames::declared_at(StringRef file, unsigned line, unsigned column, StringRef type) {
  const auto [entry, is_new] = files_.try_emplace(file);
  File& source = entry->second;
  if (is_new) {
    source.text = runtime::read_file(file.str()).value_or("");
    StringRef(source.text).split(source.lines, '\n');
  }
  if (line == 0 || line > source.lines.size()) return {};

  const StringRef whole = source.lines[line - 1];
  StringRef rest = whole.ltrim();
  rest.consume_front("const ");
  rest.consume_front("kiln::");
  if (!rest.consume_front(type) || !rest.starts_with(" ")) return {};
  int depth = 0;
  for (std::size_t at = 0, start = 0; at < rest.size(); ++at) {
    depth += StringRef("([{").contains(rest[at]) ? 1 : StringRef(")]}").contains(rest[at]) ? -1 : 0;
    if (depth != 0 || (rest[at] != ',' && rest[at] != ';')) continue;
    if (column <= whole.size() - rest.size() + at) return declared_by(rest.slice(start, at));
    if (rest[at] == ';') break;
    start = at + 1;
  }
  return {};
}

}  // namespace kiln::frontend
