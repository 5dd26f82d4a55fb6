// Just enough of a C++ lexer to find names and punctuation in printed source.
#pragma once

#include <string_view>

namespace kiln::runtime {

/// Removes the next token from `text`, with the space and comments before it, and returns it; empty at the end. A token
/// is an identifier, a number, a string or character literal, or any other single character.
std::string_view take_token(std::string_view& text);

bool is_identifier(std::string_view token);

}  // namespace kiln::runtime
