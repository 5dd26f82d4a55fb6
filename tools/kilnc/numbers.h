// Numbers on the command line.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace kiln::kilnc {

/// Nothing unless all of `text` is a `Number` in range.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace kiln::kilnc
