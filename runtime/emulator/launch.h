// What stays the same while the clusters of one launch run: the program, its arguments and the options.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/emulator/bounds.h"
#include "runtime/emulator/emulator.h"
#include "runtime/emulator/matrix.h"

namespace kiln::runtime::emulator {

/// A tensor, workspace or table.
struct Region {
  const Argument* argument = nullptr;
  const BoundArgument* bound = nullptr;
  const char* base = nullptr;
  Bounds bounds;

  bool writable() const { return argument->kind != Argument::Kind::input && argument->kind != Argument::Kind::table; }
};

struct MapParameter {
  const void* address = nullptr;
  PlainTensorMap map;
  const Region* region = nullptr;  // null for the placeholder of an empty tensor
};

struct Launch {
  /// Throws `Error` for a launch or a tensor map that the driver would refuse.
  Launch(const Program& launched, std::span<void* const> values, std::int64_t block_count, const Call& call,
         const EmulatorOptions& chosen);

  /// Throws the `Error` for a finding at that line of the printed source.
  [[noreturn]] void report(int line, const std::string& message, std::vector<std::string> notes = {},
                           const std::string& help = {}) const;
  /// Names a line of the printed source, and the author's line that it came from.
  std::string place(int line) const;

  /// Whether an asynchronous operation ends as soon as it starts.
  bool ends_at_once();

  const Program& program;
  const EmulatorOptions& options;
  int blocks = 0;
  int version = 0;  // 90 for sm_90a
  bool has_warpgroups = false;
  int entry_registers = 0;  // of each thread
  void (*start)(void* const* parameters) = nullptr;
  std::vector<void*> parameters;
  std::vector<Region> regions;
  std::vector<MapParameter> maps;
  std::unordered_set<const void*> loaded_pointers;  // made by `pointer_at`
  std::vector<MatrixInstruction> instructions;      // those seen so far
  Product product;
  std::mt19937_64 random;

 private:
  struct alignas(16) TableRow {
    std::array<char, 16> bytes;
  };

  void add_regions(const Call& call);
  void add_map(const Parameter& parameter, const void* value);

  std::vector<std::vector<TableRow>> tables_;
};

/// 90 for "sm_90a".
int version_of(std::string_view arch);

}  // namespace kiln::runtime::emulator
