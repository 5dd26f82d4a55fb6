#include "runtime/emulator/launch.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>

namespace kiln::runtime::emulator {
namespace {

std::vector<std::int64_t> dense_strides(const std::vector<std::int64_t>& extents) {
  std::vector<std::int64_t> strides(extents.size(), 1);
  for (std::size_t i = extents.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * extents[i - 1];
  return strides;
}

// The limit of cuTensorMapEncodeTiled that `map` breaks, if any.
std::string_view broken_limit(const PlainTensorMap& map) {
  if (map.rank < 1 || map.rank > 5) return "its rank must be 1 to 5";
  if (!std::has_single_bit(map.element_bytes) || map.element_bytes > 8) return "elements must have 1, 2, 4 or 8 bytes";
  if (map.base == nullptr || reinterpret_cast<std::uintptr_t>(map.base) % 16 != 0) {
    return "its base must be a real address, aligned to 16 bytes";
  }
  for (std::uint32_t i = 0; i < map.rank; ++i) {
    if (map.extents[i] < 1 || map.extents[i] > std::uint64_t{1} << 32) return "extents must be 1 to 2^32";
    if (map.box[i] < 1 || map.box[i] > 256) return "the sides of its box must be 1 to 256";
    if (i > 0 && (map.strides[i - 1] % 16 != 0 || map.strides[i - 1] >> 40 != 0)) {
      return "strides must be multiples of 16 bytes below 2^40";
    }
  }
  const std::uint32_t line = map.box[0] * map.element_bytes, swizzle = map.swizzle_bytes;
  if (line % 16 != 0) return "the inner side of its box must be a multiple of 16 bytes";
  if (swizzle != 16 && swizzle != 32 && swizzle != 64 && swizzle != 128) return "there is no such swizzle";
  if (swizzle != 16 && line != swizzle) return "the inner side of its box must be as wide as its swizzle";
  return {};
}

std::string_view source_line(std::string_view source, int line) {
  for (int i = 1; i < line && source.find('\n') != std::string_view::npos; ++i) {
    source.remove_prefix(source.find('\n') + 1);
  }
  source = source.substr(0, source.find('\n'));
  return source.substr(std::min(source.find_first_not_of(' '), source.size()), 160);
}

const SourceLine* authors_line(const Program& program, int line) {
  const bool known = line > 0 && line <= std::ssize(program.lines) && program.lines[line - 1].line > 0;
  return known ? &program.lines[line - 1] : nullptr;
}

}  // namespace

int version_of(std::string_view arch) {
  int version = 0;
  if (arch.starts_with("sm_")) std::from_chars(arch.data() + 3, arch.data() + arch.size(), version);
  return version;
}

Launch::Launch(const Program& launched, std::span<void* const> values, std::int64_t block_count, const Call& call,
               const EmulatorOptions& chosen)
    : program(launched),
      options(chosen),
      blocks(static_cast<int>(block_count)),
      version(version_of(launched.arch)),
      has_warpgroups(launched.arch == "sm_90a"),
      parameters(values.begin(), values.end()),
      random(chosen.seed) {
  if (values.size() != program.parameters.size() || call.arguments.size() != program.signature.arguments.size()) {
    throw InternalError("the emulator was given the wrong number of parameters or arguments");
  }
  if (block_count > std::numeric_limits<int>::max() || block_count % program.cluster != 0) {
    report(0, fmt::format("a grid of {} blocks cannot be launched in clusters of {}", block_count, program.cluster));
  }
  add_regions(call);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (program.parameters[i].kind == Parameter::Kind::tensor_map) add_map(program.parameters[i], values[i]);
  }
}

void Launch::add_regions(const Call& call) {
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Argument& argument = program.signature.arguments[i];
    const BoundArgument& bound = call.arguments[i];
    if (argument.kind == Argument::Kind::scalar) continue;
    const bool dense = argument.kind == Argument::Kind::table || bound.strides.size() != bound.extents.size();
    regions.push_back(
        {&argument, &bound, static_cast<const char*>(bound.data),
         Bounds(bound.extents, dense ? dense_strides(bound.extents) : bound.strides, bit_width(argument.type))});

    // The kernel sees a table among its parameters, where it is aligned.
    for (std::size_t p = 0; p < parameters.size(); ++p) {
      const Parameter& parameter = program.parameters[p];
      if (parameter.kind != Parameter::Kind::table || parameter.index != static_cast<int>(i)) continue;
      std::size_t bits = bit_width(argument.type);
      for (const std::int64_t extent : bound.extents) bits *= extent;
      std::vector<TableRow>& table = tables_.emplace_back(bits / 128 + 1);
      std::memcpy(table.data(), parameters[p], (bits + 7) / 8);
      parameters[p] = table.data();
      regions.back().base = table[0].bytes.data();
    }
  }
}

void Launch::add_map(const Parameter& parameter, const void* value) {
  MapParameter& added = maps.emplace_back(MapParameter{.address = value});
  std::memcpy(&added.map, value, sizeof(PlainTensorMap));
  const Argument& argument = program.signature.arguments.at(program.tensor_maps.at(parameter.index).argument);
  for (const Region& region : regions) {
    const bool is_empty = std::ranges::count(region.bound->extents, 0) > 0;  // its map is of a stand-in
    if (region.argument == &argument && region.base == added.map.base && !is_empty) added.region = &region;
  }
  if (const std::string_view limit = broken_limit(added.map); !limit.empty()) {
    throw Error(argument.where, fmt::format("a tensor map of '{}' cannot be encoded: {}", argument.name, limit));
  }
}

void Launch::report(int line, const std::string& message, std::vector<std::string> notes,
                    const std::string& help) const {
  if (line > 0) notes.push_back(fmt::format("CUDA line {} is: {}", line, source_line(program.source, line)));
  const SourceLine* where = authors_line(program, line);
  throw Error(where != nullptr ? *where : program.signature.where, message, help, notes);
}

std::string Launch::place(int line) const {
  const SourceLine* where = authors_line(program, line);
  return where != nullptr ? fmt::format("{}:{} (CUDA line {})", where->file, where->line, line)
                          : fmt::format("CUDA line {}", line);
}

bool Launch::ends_at_once() {
  return options.completion == Completion::early || (options.completion == Completion::random && random() % 4 == 0);
}

}  // namespace kiln::runtime::emulator
