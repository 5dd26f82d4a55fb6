// Help for a mistyped name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// "did you mean 'NAME'?" if one of `known` is near `word`, else a sentence that lists them all.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace kiln
