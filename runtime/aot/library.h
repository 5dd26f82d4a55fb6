// What an ahead-of-time library holds, and its text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/launch/program.h"

namespace kiln::runtime::aot {

/// One compiled variant. Either image may be empty.
struct Embedded {
  Program program;
  std::string cubin, ptx;
};

/// A launch runs the first of `variants` that suits the GPU and its arguments.
struct EmbeddedKernel {
  std::vector<Embedded> variants;
  Schedule schedule;
};

/// A kernel of one target, with the extents and then the integer scalars of the call that it was tuned for.
struct Choice {
  int kernel = 0;
  std::vector<std::int64_t> sizes;
};

/// An operator's plans for one target. A plan is a run of numbers:
///
///     the count of temporaries, and the bytes of each
///     the count of launches, and for each: its place in `kernels`, its dims, the bits of its scalars, and for each of
///       its tensors the operand that holds it (or the complement of the temporary), its offset in bytes and its
///       strides
///
/// A number is a place in `factors`, where n sizes have 2^n, modulo 2^64. Factor i goes with size / period for the
/// sizes whose bits are set in i.
struct Table {
  std::vector<std::int64_t> periods;  // powers of two: a row holds the sizes that are whole periods from its first
  std::vector<std::int64_t> rows;     // each has the first and the last value of each size, and where its plan starts
  std::vector<std::uint32_t> numbers;
  std::vector<std::uint64_t> factors;
  std::vector<int> kernels;
  int most_temporaries = 0;
};

/// One set of C functions. An operator has `tables`, and a kernel has `choices`: one without sizes, unless it is tuned.
struct Export {
  std::string name;
  Signature signature;
  std::vector<std::string> contents;  // sentences for the header
  std::vector<Choice> choices;
  std::vector<Table> tables;               // the newest target first
  std::vector<std::vector<Expr>> strides;  // of each of an operator's tensors

  bool is_operator() const { return !tables.empty(); }
};

struct Library {
  std::string name;
  std::vector<EmbeddedKernel> kernels;
  std::vector<Export> exports;
  /// Whether it leaves the launcher to the two files below.
  bool shares_launcher = false;
};

/// Of NAME.h and NAME.c.
std::string header_text(const Library& library);
std::string source_text(const Library& library);

/// Of kiln_launcher.h and kiln_launcher.c. A program may link several copies of the second, also from other releases.
std::string launcher_header_text();
std::string launcher_source_text();

}  // namespace kiln::runtime::aot
