// How a kernel's blocks are laid onto the GPU.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Kiln chooses whatever is left as it is. Only `splits` can change a result, by the order of a float sum.
struct Schedule {
  /// Which SM takes which block, in a kernel with producer warps. Elsewhere it is always the first free one.
  enum class Dispatch : std::uint8_t {
    automatic,
    in_turn,          // one persistent block for each place on an SM, which takes every so many of the author's
    long_with_short,  // the same, in pairs from both ends of the grid's first axis
    back_and_forth,   // the same, with every other round backwards: for blocks that come longest first
    first_free,
    by_ticket,  // persistent blocks that each draw their next from a counter in the workspace
  };

  /// The blocks along each axis of the grid that load their common tiles together: 1, 2, 4 or 8, and 8 at most in all.
  std::array<int, 3> cluster = {};
  /// Blocks run in bands of this many along the grid's second axis, column by column.
  int band = 0;
  Dispatch dispatch = Dispatch::automatic;
  /// The blocks that share the loop of gemms, for each of the author's blocks in the last wave.
  int splits = 0;
  /// Splits every block, into 2, 4 or 8 that form a cluster and add their sums in shared memory.
  bool merge_in_cluster = false;
  /// The trips whose tiles a producer asks L2 for while the kernel before is still running.
  std::optional<int> warm_trips;

  /// From words such as "cluster=2x1 band=8 dispatch=in_turn splits=4 merge_in_cluster". Throws `Error`.
  static Schedule parse(std::string_view text);
  std::string str() const;
  /// Throws `Error` for a value out of range, or for two that exclude each other.
  void check() const;
  /// The blocks that load together.
  int cluster_size() const;

  bool operator==(const Schedule&) const = default;
};

/// Blocks that each run a loop of gemms, in whole clusters. Times are in cycles of an SM.
struct SplitWork {
  std::int64_t blocks = 0, cluster = 1, trips = 0, trip_cycles = 1;
  std::int64_t part_bytes = 0;  // of one block's sums
};

struct SplitTime {
  std::int64_t whole = 0, adding = 0;  // the second is part of the first
};

/// The time of the last wave with `splits` of 2 or more, cut as a launch cuts it.
SplitTime estimate_split(const SplitWork& work, int sm_count, int splits);

}  // namespace kiln
