// What the compiler hands to the runtime: CUDA source, and how to launch it.
#pragma once

#include <kiln/error.h>

#include <string>
#include <vector>

#include "runtime/launch/report.h"
#include "runtime/launch/signature.h"

namespace kiln::runtime {

/// The arguments of `cuTensorMapEncodeTiled`, innermost dimension first. Elements are unsigned integers and the fill is
/// zero. The base is the argument's address. An extent that evaluates to less than 1 cannot be encoded: the launcher
/// then makes a map of extent 1 over 16 or more bytes of zeros that it owns, with strides of 0, and the kernel never
/// stores through it.
struct TensorMap {
  int argument = 0;
  int element_bytes = 1;
  std::vector<Expr> extents;
  std::vector<Expr> strides;  // in bytes, for dimensions 1 and up; taken modulo 2^40
  std::vector<int> box;
  int swizzle_bytes = 16;  // 16 means none
  int edge = -1;           // a dimension along which the box shrinks to what whole boxes leave over of the extent
  bool is_stored = false;  // through it, and never loaded
  DType added = u8;        // the floats that are added through it, if any
};

/// One parameter of the `__global__` function.
struct Parameter {
  enum class Kind : std::uint8_t {
    int32,       // `value`
    int64,       // `value`
    scalar,      // argument `index`, in its own type; a 4-bit one takes a byte
    pointer,     // the address of argument `index`
    table,       // the bytes of argument `index`, padded to a multiple of 16, as a `__grid_constant__` struct
    tensor_map,  // map `index`, as a `__grid_constant__ TensorMap`
    last_words,  // null, or `KILN_LAST_WORDS_BYTES` of host memory, where a kernel that cannot print says why it stops
  };

  Kind kind = Kind::int32;
  int index = 0;
  Expr value;
};

/// What stands around the prelude in a program's source. A comment comes before it, and the kernel after it.
inline constexpr const char *prelude_opening =
                                "\n// ---- The prelude: the types and functions that the kernel uses. ----\n\n",
                            *prelude_closing = "// ---- The end of the prelude. ----\n";

struct SourceParts {
  std::string_view comment, prelude, kernel;
};

inline SourceParts parts_of(std::string_view source) {
  const std::size_t start = source.find(prelude_opening);
  const std::size_t end = source.find(prelude_closing, start) + std::string_view(prelude_closing).size();
  return {source.substr(0, start), source.substr(start, end - start), source.substr(end)};
}

struct Program {
  std::string arch;               // such as "sm_90a"
  std::string entry;              // the `extern "C" __global__` function
  std::string source;             // self-contained CUDA C++
  bool precise = false;           // the prelude has no fast forms
  std::vector<SourceLine> lines;  // the author's line for each line of `source`, the first at index 0

  Signature signature;
  Variant variant;
  std::vector<Parameter> parameters;
  std::vector<TensorMap> tensor_maps;

  /// The grid has one dimension. For a persistent kernel `blocks` is an upper limit: the launcher starts no more than
  /// are resident at once, in whole clusters, and they share the work.
  Expr blocks;
  bool persistent = false;
  int threads = 0;                // of a block, a producer's included
  int cluster = 1;                // the source has the matching `__cluster_dims__`
  int shared_bytes = 0;           // all dynamic
  bool dependent_launch = false;  // the kernel waits for earlier grids itself, so it may start before they end

  Report report;
};

}  // namespace kiln::runtime
