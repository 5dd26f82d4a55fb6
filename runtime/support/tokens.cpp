#include "runtime/support/tokens.h"

#include <algorithm>
#include <cstddef>

namespace kiln::runtime {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

void skip_past(std::string_view& text, std::string_view end) {
  const std::size_t at = text.find(end, 2);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
}

void skip_space(std::string_view& text) {
  while (!text.empty()) {
    if (text[0] == ' ' || text[0] == '\n' || text[0] == '\t' || text[0] == '\r') {
      text.remove_prefix(1);
    } else if (text[0] == '/' && text.size() > 1 && (text[1] == '/' || text[1] == '*')) {
      skip_past(text, text[1] == '/' ? "\n" : "*/");
    } else {
      return;
    }
  }
}

}  // namespace

std::string_view take_token(std::string_view& text) {
  skip_space(text);
  if (text.empty()) return text;
  const char first = text[0];
  std::size_t size = 1;
  if (is_letter(first) || is_digit(first)) {
    const auto continues = [&](char c) {
      return is_letter(c) || is_digit(c) || (is_digit(first) && (c == '.' || c == '\''));
    };
    while (size < text.size() && continues(text[size])) ++size;
  } else if (first == '"' || first == '\'') {
    while (size < text.size() && text[size] != first) size += text[size] == '\\' ? 2 : 1;
    size = std::min(size + 1, text.size());
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(size);
  return token;
}

bool is_identifier(std::string_view token) { return !token.empty() && is_letter(token[0]); }

}  // namespace kiln::runtime
