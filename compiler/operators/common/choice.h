// One way to run a product: its tile, and how the blocks are placed.
#pragma once

#include <kiln/ops/define/settings.h>

namespace kiln::ops {

struct TileShape {
  int m = 0, n = 0, k = 0, threads = 0;
};

struct GemmChoice {
  TileShape tile;  // of the output
  int stages = 0;
  bool swapped = false;  // whether it forms the transposed product
  int splits = 1;
  int cluster_m = 0, cluster_n = 0;  // as in a `Schedule`, like the next two
  bool merge_in_cluster = false;
  int warm_trips = 0;

  /// `block_m`, `block_n`, `block_k`, `stages` and `threads`.
  Settings tiling() const;
  /// `splits` and the four after it.
  Settings placement() const;
  /// Both of those, and `swap`.
  Settings settings() const;
  /// The same for the transposed output, with the operands' roles exchanged.
  GemmChoice turned() const;
};

}  // namespace kiln::ops
