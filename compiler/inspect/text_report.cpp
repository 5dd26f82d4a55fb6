// The report as plain text: titled tables.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/inspect/facts.h"

namespace kiln::inspect {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// Aligns the columns, leaving out those that are empty throughout.
std::string table(std::string_view title, const Rows& rows) {
  if (rows.empty()) return fmt::format("{}: none\n", title);
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text = fmt::format("{}\n", title);
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column]) text += fmt::format("  {:{}}", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

Rows shared_map(const runtime::Report& report) {
  Rows rows;
  for (const runtime::TileReport* tile : shared_tiles(report)) {
    rows.push_back({fmt::format("{:6} ..{:7}", tile->offset, tile->offset + tile->stages * tile->bytes), tile->name,
                    describe_type(*tile), describe_place(tile->where), describe_storage(*tile)});
  }
  return rows;
}

Rows fragments(const runtime::Report& report) {
  Rows rows;
  for (const runtime::TileReport& tile : report.tiles) {
    if (tile.shared) continue;
    rows.push_back({tile.name, describe_type(tile), describe_place(tile.where), describe_storage(tile)});
    rows.push_back({"", "", "", "registers: " + describe_digits(tile.reg)});
    rows.push_back({"", "", "", "lanes: " + describe_digits(tile.lane)});
    rows.push_back({"", "", "", "warps: " + describe_digits(tile.warp)});
  }
  return rows;
}

Rows schedule(const runtime::Report& report) {
  Rows rows;
  for (std::string_view role; const runtime::ScheduleStep& step : report.schedule) {
    rows.push_back({step.role == std::exchange(role, step.role) ? "" : step.role, describe_place(step.note.where),
                    step.kind, fmt::format("{:{}}{}", "", 2 * step.depth, step.note.text)});
  }
  return rows;
}

}  // namespace

std::string text_report(const Subject& subject) {
  const runtime::Program& program = subject.program;
  Rows facts;
  for (const auto& [label, value] : summary(subject)) facts.push_back({label, value});
  std::string text = table(fmt::format("{} for {}", program.signature.name, program.arch), facts);
  for (const Section& section : sections(subject)) {
    Rows rows;
    for (const runtime::Note& note : section.notes) rows.push_back({describe_place(note.where), note.text});
    text += '\n' + table(section.title, rows);
  }
  return text + '\n' + table("Shared memory map", shared_map(program.report)) + '\n' +
         table("Fragments", fragments(program.report)) + '\n' + table("Schedule", schedule(program.report));
}

}  // namespace kiln::inspect

std::string kiln::Compiled::report() const { return inspect::text_report(inspect::Subject::of(*this)); }
