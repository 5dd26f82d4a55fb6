// What the text report and the page both say, worked out and worded once.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/inspect/inspect.h"

namespace kiln::inspect {

struct Occupancy {
  int blocks = 0;  // resident on one multiprocessor
  int warps = 0, max_warps = 0;
  std::string limit;  // what prevents one block more
};

Occupancy occupancy(const std::string& arch, const Resources& resources);

/// Labels and values: the launch, registers, spills, shared memory and occupancy.
std::vector<std::pair<std::string, std::string>> summary(const Subject& subject);

/// A titled list of sentences about the author's lines.
struct Section {
  std::string title;
  std::vector<runtime::Note> notes;
};

/// Instructions, remarks, bank conflicts, and the warnings and advice of ptxas.
std::vector<Section> sections(const Subject& subject);

/// The shared tiles, by address.
std::vector<const runtime::TileReport*> shared_tiles(const runtime::Report& report);

/// Such as "f16 128x64".
std::string describe_type(const runtime::TileReport& tile);
/// Such as "3 stages of 16 KiB, lines of 128 bytes, swizzled over 128" or "64 elements a thread".
std::string describe_storage(const runtime::TileReport& tile);
/// Such as "4 along axis 1 by 2, 8 along axis 0".
std::string describe_digits(const std::vector<runtime::ReportDigit>& digits);
/// Such as "48 KiB" or "24 bytes".
std::string describe_bytes(long bytes);
/// Such as "matmul.cpp:21", or nothing.
std::string describe_place(const SourceLine& where);

/// How many values the digits count.
int count(const std::vector<runtime::ReportDigit>& digits);

}  // namespace kiln::inspect
