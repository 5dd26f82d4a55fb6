#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace llama {

template <class... Parts>
void require(bool holds, fmt::format_string<const Parts&...> otherwise, const Parts&... parts) {
  if (!holds) throw std::runtime_error(fmt::format(otherwise, parts...));
}

}  // namespace llama
