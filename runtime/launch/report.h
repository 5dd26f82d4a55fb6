// What the compiler decided for a kernel, for people to inspect.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>

#include <string>
#include <vector>

namespace kiln::runtime {

/// A sentence about one line of the author's program.
struct Note {
  SourceLine where;
  std::string text;
};

/// One digit of a fragment's layout: `extent` steps of `stride` along `axis`, or copies where `axis` is -1.
struct ReportDigit {
  int extent = 1, axis = -1, stride = 0;
};

struct TileReport {
  std::string name;
  SourceLine where;
  DType type = f32;
  std::vector<int> shape;
  bool shared = false;

  // A fragment: the digits of the register, lane and warp numbers, least significant first.
  std::vector<ReportDigit> reg, lane, warp;

  // A shared tile: `stages` slots of `bytes` from `offset`. A slot is a run of panels along `unit_axis`, each a stack
  // of lines of `line_bytes`, one for each index of the other axes in row-major order. Byte `o` of a slot lies at `o ^
  // ((o >> 3) & (swizzle_bytes - 16))`.
  int offset = 0, bytes = 0, stages = 1, unit_axis = 0, line_bytes = 0, swizzle_bytes = 16;
};

/// One op of the scheduled program.
struct ScheduleStep {
  std::string role;  // "block", or "producer" and "consumer"
  int depth = 0;     // of nesting in loops and branches
  std::string kind;  // "loop", "branch", "load", "store", "gemm", "compute", "wait", "signal" or "barrier"
  Note note;
};

struct BankConflict {
  SourceLine where;
  std::string tile;
  int ways = 1;  // passes over the banks, as a multiple of the fewest possible
};

struct Report {
  std::vector<Note> instructions;  // chosen for each gemm and copy
  std::vector<Note> remarks;       // each fallback, conversion and declined optimisation
  std::vector<TileReport> tiles;
  std::vector<ScheduleStep> schedule;
  std::vector<BankConflict> bank_conflicts;  // only accesses that have any
  std::string placement;                     // the words of the `Schedule` that the passes filled in
};

}  // namespace kiln::runtime
