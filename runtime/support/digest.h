// SHA-256, which names cache entries by their content.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::runtime {

/// 64 hexadecimal digits.
std::string sha256(std::string_view bytes);
/// A digest that tells any two lists apart, whatever their joined text.
std::string digest_of(std::initializer_list<std::string_view> parts);

}  // namespace kiln::runtime
