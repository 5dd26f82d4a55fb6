// Works out and words the facts that both renderers show.
#include "compiler/inspect/facts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "compiler/jit/compilation.h"
#include "compiler/targets/target.h"

namespace kiln::inspect {
namespace {

int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }

std::string counted(long number, std::string_view noun) {
  return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
}

int block_slots(int version) {
  if (version == 89 || version >= 110) return 24;
  return version == 80 || version >= 90 ? 32 : 16;
}

std::string describe_launch(const runtime::Program& program) {
  std::string text = fmt::format("{} threads a block", program.threads);
  if (program.threads > program.signature.threads) {
    text += fmt::format(", {} of them the producer's", program.threads - program.signature.threads);
  }
  if (program.persistent) text += ", persistent";
  if (program.cluster > 1) text += fmt::format(", clusters of {}", program.cluster);
  if (program.variant.split) text += ", split along the loop of gemms";
  if (program.dependent_launch) text += ", dependent launch";
  if (!program.tensor_maps.empty()) text += ", " + counted(std::ssize(program.tensor_maps), "tensor map");
  return text;
}

std::string describe_spills(const Resources& used) {
  const std::string stack = used.stack_bytes ? fmt::format(", {} of stack", describe_bytes(used.stack_bytes)) : "";
  if (!used.spill_store_bytes && !used.spill_load_bytes) return "none" + stack;
  return fmt::format("{} stored, {} loaded{}", describe_bytes(used.spill_store_bytes),
                     describe_bytes(used.spill_load_bytes), stack);
}

}  // namespace

Subject Subject::of(const Compiled& compiled) {
  return {compiled.compilation().program(), compiled.resources(), compiled.log()};
}

Occupancy occupancy(const std::string& arch, const Resources& resources) {
  const auto target = compiler::Target::named(arch);
  const int warps = std::max(1, round_up(resources.threads, 32) / 32), max_warps = target.threads_per_sm / 32;
  // Each quarter of a multiprocessor has 16,384 registers, and gives them to a warp in lots of 256.
  const int warps_by_registers = 16384 / round_up(std::max(1, resources.registers) * 32, 256) * 4;
  const int shared = round_up(resources.shared_bytes + target.reserved_shared(), target.version >= 80 ? 128 : 256);
  const std::pair<int, std::string_view> limits[] = {{target.shared_per_sm / std::max(1, shared), "shared memory"},
                                                     {warps_by_registers / warps, "registers"},
                                                     {max_warps / warps, "threads"},
                                                     {block_slots(target.version), "block slots"}};
  const int blocks = std::ranges::min(limits).first;
  std::vector<std::string_view> reached;
  for (const auto& [allowed, name] : limits) {
    if (allowed == blocks) reached.push_back(name);
  }
  return {blocks, blocks * warps, max_warps, fmt::to_string(fmt::join(reached, " and "))};
}

std::vector<std::pair<std::string, std::string>> summary(const Subject& subject) {
  const Resources& used = subject.resources;
  const Occupancy resident = occupancy(subject.program.arch, used);
  const int capacity = compiler::Target::named(subject.program.arch).shared_per_block;
  return {{"Launch", describe_launch(subject.program)},
          {"Schedule", subject.program.report.placement},
          {"Registers", fmt::format("{} a thread", used.registers)},
          {"Spills", describe_spills(used)},
          {"Shared memory", fmt::format("{} of {}", describe_bytes(used.shared_bytes), describe_bytes(capacity))},
          {"Occupancy", fmt::format("{} an SM, {} of {} warps, limited by {}", counted(resident.blocks, "block"),
                                    resident.warps, resident.max_warps, resident.limit)}};
}

std::vector<Section> sections(const Subject& subject) {
  const runtime::Report& report = subject.program.report;
  Section conflicts{"Bank conflicts"}, messages{"Messages from NVRTC and ptxas"};
  for (const runtime::BankConflict& conflict : report.bank_conflicts) {
    conflicts.notes.push_back({conflict.where, fmt::format("{}-way in {}", conflict.ways, conflict.tile)});
  }
  std::istringstream log{std::string(subject.log)};
  for (std::string line; std::getline(log, line);) {
    // ptxas numbers its advice on speed from C7500.
    if (line.find("warning") != std::string::npos || line.find("(C75") != std::string::npos) {
      messages.notes.push_back({{}, line});
    }
  }
  return {{"Instructions", report.instructions}, {"Remarks", report.remarks}, conflicts, messages};
}

std::vector<const runtime::TileReport*> shared_tiles(const runtime::Report& report) {
  std::vector<const runtime::TileReport*> tiles;
  for (const runtime::TileReport& tile : report.tiles) {
    if (tile.shared) tiles.push_back(&tile);
  }
  std::ranges::sort(tiles, {}, [](const runtime::TileReport* tile) { return std::pair(tile->offset, tile); });
  return tiles;
}

std::string describe_type(const runtime::TileReport& tile) {
  return fmt::format("{} {}", dtype_name(tile.type), fmt::join(tile.shape, "x"));
}

std::string describe_storage(const runtime::TileReport& tile) {
  if (!tile.shared) return counted(count(tile.reg), "element") + " a thread";
  return fmt::format("{}{}, lines of {} along axis {}{}",
                     tile.stages > 1 ? fmt::format("{} stages of ", tile.stages) : "", describe_bytes(tile.bytes),
                     describe_bytes(tile.line_bytes), tile.unit_axis,
                     tile.swizzle_bytes > 16 ? fmt::format(", {}-byte swizzle", tile.swizzle_bytes) : "");
}

std::string describe_digits(const std::vector<runtime::ReportDigit>& digits) {
  std::vector<std::string> parts;
  for (const auto& [extent, axis, stride] : digits) {
    if (axis < 0) {
      parts.push_back(fmt::format("{} copies", extent));
    } else {
      parts.push_back(fmt::format("{} along axis {}{}", extent, axis, stride > 1 ? fmt::format(" by {}", stride) : ""));
    }
  }
  return parts.empty() ? "one" : fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_bytes(long bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  return fmt::format("{:.{}f} KiB", static_cast<double>(bytes) / 1024, bytes % 1024 ? 1 : 0);
}

std::string describe_place(const SourceLine& where) {
  if (where.line <= 0) return {};
  return fmt::format("{}:{}", where.file.substr(where.file.rfind('/') + 1), where.line);
}

int count(const std::vector<runtime::ReportDigit>& digits) {
  int product = 1;
  for (const runtime::ReportDigit& digit : digits) product *= digit.extent;
  return product;
}

}  // namespace kiln::inspect
