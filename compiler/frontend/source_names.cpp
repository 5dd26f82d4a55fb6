#include "compiler/frontend/source_names.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "compiler/frontend/limits.h"
#include "runtime/support/system.h"

namespace kiln::frontend {

using llvm::StringRef;

namespace {

// Puts spaces in place of comments, directives, literals and a byte order mark, so that lines and columns stay.
void keep_only_code(std::string& text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';  // compilers end a line there
  }
  for (std::size_t at = 0, length = 0; at < text.size(); at += std::max<std::size_t>(length, 1)) {
    const StringRef rest = StringRef(text).substr(at);
    auto to_line_end = [&] { return rest.take_front(rest.find('\n')); };
    length = rest.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    if (rest.starts_with("//") || rest.starts_with("#")) length = to_line_end().size();
    if (rest.starts_with("/*")) length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    // A quote after a digit separates thousands.
    if (rest[0] == '"' || (rest[0] == '\'' && (at == 0 || !llvm::isHexDigit(text[at - 1])))) {
      const StringRef line = to_line_end();
      for (length = 1; length < line.size() && line[length] != rest[0];) length += line[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, line.size());
    }
    std::replace_if(&text[at], &text[at + length], [](char letter) { return letter != '\n'; }, ' ');
  }
}

// The name in ` name = ...`, unless it is a lambda's.
StringRef declared_by(StringRef declarator) {
  declarator = declarator.ltrim();
  const StringRef name = declarator.take_while([](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
  const bool is_name = !name.empty() && !llvm::isDigit(name.front()) && name.size() <= most_name_length;
  declarator = declarator.drop_front(name.size()).ltrim();
  return is_name && declarator.consume_front("=") && !declarator.ltrim().starts_with("[") ? name : StringRef();
}

}  // namespace

std::string_view SourceNames::declared_at(std::string_view file, unsigned line, unsigned column,
                                          std::initializer_list<std::string_view> types) {
  auto entry = files_.find(file);
  const bool is_new = entry == files_.end();
  if (is_new) entry = files_.try_emplace(std::string(file)).first;
  File& source = entry->second;
  if (is_new) {
    source.text = runtime::read_file(file).value_or("");
    keep_only_code(source.text);
    for (const StringRef code : llvm::split(source.text, '\n')) source.lines.push_back(code.rtrim());
  }
  if (line == 0 || line > source.lines.size()) return {};

  // A statement begins after a line that ends another, or that opens or closes a block.
  const char* const place = StringRef(source.lines[line - 1]).take_front(column).end();
  auto is_unfinished = [](StringRef code) { return !code.empty() && !StringRef(";{}").contains(code.back()); };
  while (line > 1 && is_unfinished(source.lines[line - 2])) --line;
  StringRef rest = StringRef(source.text).substr(source.lines[line - 1].data() - source.text.data()).ltrim();
  rest.consume_front("const ");
  rest.consume_front("kiln::");
  const StringRef type = rest.take_while(llvm::isAlpha);
  rest = rest.drop_front(type.size());
  if (!llvm::is_contained(types, std::string_view(type)) || rest.empty() || !llvm::isSpace(rest[0])) return {};
  int depth = 0;
  for (std::size_t at = 0, start = 0; at < rest.size(); ++at) {
    depth += StringRef("([{").contains(rest[at]) ? 1 : StringRef(")]}").contains(rest[at]) ? -1 : 0;
    if (rest[at] != ';' && (depth != 0 || rest[at] != ',')) continue;
    if (depth == 0 && place <= rest.data() + at) return declared_by(rest.slice(start, at));
    if (rest[at] == ';') break;
    start = at + 1;
  }
  return {};
}

}  // namespace kiln::frontend
