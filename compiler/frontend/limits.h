// How large a program may be. docs/language.md states the same figures.
#pragma once

#include <cstdint>

namespace kiln::frontend {

inline constexpr int most_operations = 250'000;
inline constexpr int most_nesting = 64;
inline constexpr int most_declarations = 256;
inline constexpr int most_name_length = 200;
inline constexpr int most_tensor_axes = 8, most_tile_axes = 4;
inline constexpr std::int64_t most_tile_elements = std::int64_t{1} << 20;
/// Elements of one fragment, or iterations of one `parallel` that uses a fragment.
inline constexpr int most_per_thread = 2048;
inline constexpr int most_table_bytes = 28 * 1024;
inline constexpr int most_threads = 1024;
/// Of the expression that the host evaluates for an extent.
inline constexpr int most_host_operations = 1000;

}  // namespace kiln::frontend
