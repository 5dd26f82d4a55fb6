// Draws layouts, the shared-memory map and rings.
#include "compiler/inspect/pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "compiler/inspect/facts.h"

namespace kiln::inspect {
namespace {

using runtime::ReportDigit;
using runtime::TileReport;

/// Pale colours, of which neighbours differ clearly.
std::string colour(int index) { return fmt::format("hsl({},70%,{}%)", (index * 137 + 205) % 360, 80 + index % 3 * 3); }

class Canvas {
 public:
  /// A filled box with `label` in its middle. `tip` shows under the pointer.
  void box(double x, double y, double width, double height, std::string_view fill, std::string_view label = {},
           std::string_view tip = {}) {
    shapes_ += fmt::format(R"(<rect x="{:g}" y="{:g}" width="{:g}" height="{:g}" fill="{}">{}</rect>)", x, y, width,
                           height, fill, tip.empty() ? "" : "<title>" + escape(tip) + "</title>");
    if (!label.empty()) text(x + width / 2, y + height / 2, label, "in");
    width_ = std::max(width_, x + width);
    height_ = std::max(height_, y + height);
  }

  /// `style` is "in" a box, "over" a column or "before" a row.
  void text(double x, double y, std::string_view words, std::string_view style) {
    shapes_ += fmt::format(R"(<text x="{:g}" y="{:g}" class="{}">{}</text>)", x, y, style, escape(words));
  }

  std::string figure(std::string_view caption) const {
    return fmt::format(R"(<figure><svg role="img" width="{0:g}" height="{1:g}" viewBox="0 0 {0:g} {1:g}">{2}</svg>)"
                       "<figcaption>{3}</figcaption></figure>\n",
                       width_ + 1, height_ + 1, shapes_, escape(caption));
  }

 private:
  std::string shapes_;
  double width_ = 0, height_ = 0;
};

constexpr double left = 30, top = 16, cell_width = 32, cell_height = 18;

/// The first thread, and its first register, that hold an element.
struct Holder {
  int warp = 0, lane = 0, reg = 0;
};

/// The last two axes of a fragment, at index 0 of any others.
class Plane {
 public:
  explicit Plane(const TileReport& tile) : tile_(tile), column_axis_(static_cast<int>(tile.shape.size()) - 1) {}

  int rows() const { return column_axis_ > 0 ? tile_.shape[column_axis_ - 1] : 1; }
  int columns() const { return tile_.shape[column_axis_]; }

  Holder holder(int row, int column) const {
    return {number(tile_.warp, row, column), number(tile_.lane, row, column), number(tile_.reg, row, column)};
  }

 private:
  // An axis's digits count without gaps, so each can be read off the coordinate alone.
  int number(const std::vector<ReportDigit>& digits, int row, int column) const {
    int result = 0, weight = 1;
    for (const auto& [extent, axis, stride] : digits) {
      const int coordinate = axis == column_axis_ ? column : axis == column_axis_ - 1 ? row : 0;
      if (axis >= 0 && stride > 0) result += coordinate / stride % extent * weight;
      weight *= extent;
    }
    return result;
  }

  const TileReport& tile_;
  int column_axis_;
};

/// The places along an axis where `value` changes, with both ends; only the first `limit` runs.
template <class Function>
std::vector<int> edges(int extent, std::size_t limit, const Function& value) {
  std::vector<int> found{0};
  for (int place = 1; place <= extent && found.size() <= limit; ++place) {
    if (place == extent || value(place) != value(place - 1)) found.push_back(place);
  }
  return found;
}

std::string warp_figure(const Plane& plane) {
  const std::vector<int> rows = edges(plane.rows(), 32, [&](int row) { return plane.holder(row, 0).warp; });
  const std::vector<int> columns = edges(plane.columns(), 32, [&](int at) { return plane.holder(0, at).warp; });
  const double scale_x = 256.0 / columns.back(), scale_y = std::min(cell_height, 288.0 / rows.back());
  Canvas canvas;
  for (std::size_t i = 0; i + 1 < rows.size(); ++i) {
    const double y = top + rows[i] * scale_y, height = (rows[i + 1] - rows[i]) * scale_y;
    if (height >= 12 || i % 4 == 0) canvas.text(left - 4, y + 6, std::to_string(rows[i]), "before");
    for (std::size_t j = 0; j + 1 < columns.size(); ++j) {
      const double x = left + columns[j] * scale_x, width = (columns[j + 1] - columns[j]) * scale_x;
      const int warp = plane.holder(rows[i], columns[j]).warp;
      if (i == 0 && (width >= 28 || j % 4 == 0)) canvas.text(x, top / 2, std::to_string(columns[j]), "over");
      canvas.box(x, y, width, height, colour(warp), width >= 14 && height >= 11 ? std::to_string(warp) : "",
                 fmt::format("warp {}", warp));
    }
  }
  return canvas.figure(fmt::format("The warp that holds each part of {} by {} elements", rows.back(), columns.back()));
}

std::string corner_figure(const Plane& plane) {
  const int rows = std::min(plane.rows(), 16), columns = std::min(plane.columns(), 16);
  Canvas canvas;
  for (int row = 0; row < rows; ++row) {
    const double y = top + row * cell_height;
    canvas.text(left - 4, y + cell_height / 2, std::to_string(row), "before");
    for (int column = 0; column < columns; ++column) {
      const double x = left + column * cell_width;
      const auto [warp, lane, reg] = plane.holder(row, column);
      if (row == 0) canvas.text(x + cell_width / 2, top / 2, std::to_string(column), "over");
      canvas.box(x, y, cell_width, cell_height, colour(lane), fmt::format("{}:{}", warp * 32 + lane, reg));
    }
  }
  return canvas.figure(fmt::format("Thread and register of the first {} by {} elements", rows, columns));
}

std::string bank_figure(const TileReport& tile) {
  const int piece = std::gcd(tile.line_bytes, 16), pieces = std::min(tile.line_bytes / piece, 16);
  long lines = 1;
  for (int axis = 0; axis < std::ssize(tile.shape); ++axis) lines *= axis == tile.unit_axis ? 1 : tile.shape[axis];
  Canvas canvas;
  for (int line = 0; line < std::min(lines, 16L); ++line) {
    const double y = top + line * cell_height;
    canvas.text(left - 4, y + cell_height / 2, std::to_string(line), "before");
    for (int index = 0; index < pieces; ++index) {
      const double x = left + index * cell_width;
      const int plain = line * tile.line_bytes + index * piece;
      const int address = tile.offset + (plain ^ ((plain >> 3) & (tile.swizzle_bytes - 16))), bank = address / 4 % 32;
      if (line == 0) {
        canvas.text(x + cell_width / 2, top / 2, std::to_string(index * piece * 8 / bit_width(tile.type)), "over");
      }
      canvas.box(x, y, cell_width, cell_height, colour(bank / 4), std::to_string(bank),
                 fmt::format("byte {}", address));
    }
  }
  return canvas.figure(fmt::format("The first bank of each {}, in the first lines", describe_bytes(piece)));
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::string layout_figures(const TileReport& tile) {
  if (tile.shape.empty()) return {};
  if (tile.shared) return bank_figure(tile);
  const Plane plane(tile);
  return warp_figure(plane) + corner_figure(plane);
}

std::string shared_map_figure(const runtime::Report& report, int total_bytes) {
  constexpr double names = 130, width = 860, row_height = 22;
  const double scale = width / std::max(1, total_bytes);
  Canvas canvas;
  canvas.text(names, top / 2, "0", "over");
  canvas.text(names + width, top / 2, describe_bytes(total_bytes), "before");
  for (int row = 0; const TileReport* tile : shared_tiles(report)) {
    const double y = top + row * row_height, slot = std::max(2.0, tile->bytes * scale);
    canvas.text(names - 6, y + row_height / 2, tile->name, "before");
    canvas.box(names, y, width, row_height, "#8882");
    for (int stage = 0; stage < tile->stages; ++stage) {
      const int offset = tile->offset + stage * tile->bytes;
      canvas.box(names + offset * scale, y, slot, row_height, colour(row),
                 slot >= 56 ? describe_bytes(tile->bytes) : "",
                 fmt::format("bytes {} to {}", offset, offset + tile->bytes));
    }
    ++row;
  }
  return canvas.figure("Each tile's addresses. Tiles that overlap are never live together.");
}

std::string ring_figure(std::string_view tiles, int stages) {
  constexpr double names = 56, row_height = 22;
  const int trips = 2 * stages + 1;
  const double step = std::min(72.0, 930.0 / (trips + stages - 1));
  Canvas canvas;
  for (int trip = 0; trip < trips; ++trip) {
    const double y = trip % stages * row_height, x = names + trip * step;
    if (trip < stages) canvas.text(names - 6, y + row_height / 2, fmt::format("slot {}", trip), "before");
    canvas.box(x, y, (stages - 1) * step, row_height, "var(--load)", fmt::format("load {}", trip));
    canvas.box(x + (stages - 1) * step, y, step, row_height, "var(--gemm)", fmt::format("use {}", trip));
  }
  return canvas.figure(
      fmt::format("The ring of {}, in outline: while one trip uses its slot, later trips' loads fill the other {}.",
                  tiles, stages == 2 ? "one" : std::to_string(stages - 1)));
}

}  // namespace kiln::inspect
