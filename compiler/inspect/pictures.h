// The page's pictures, as inline SVG.
#pragma once

#include <string>
#include <string_view>

#include "runtime/launch/report.h"

namespace kiln::inspect {

/// `text` as it may stand in HTML or SVG, between tags or in a quoted attribute.
std::string escape(std::string_view text);

/// Figures of a tile's layout. For a fragment: which warp holds each part, and which lane and register hold each
/// element of a corner. For a shared tile: the bank in which each piece of its first lines begins.
std::string layout_figures(const runtime::TileReport& tile);

/// A bar for each shared tile along the block's `total_bytes`, cut into its stages.
std::string shared_map_figure(const runtime::Report& report, int total_bytes);

/// How loads run ahead of their uses through a ring of `stages` slots that holds `tiles`.
std::string ring_figure(std::string_view tiles, int stages);

}  // namespace kiln::inspect
