#include "common/choice.h"

#include <utility>

namespace kiln::ops {

Settings GemmChoice::tiling() const {
  return {{"block_m", tile.m}, {"block_n", tile.n}, {"block_k", tile.k}, {"stages", stages}, {"threads", tile.threads}};
}

Settings GemmChoice::placement() const {
  return {{"splits", splits},
          {"cluster_m", cluster_m},
          {"cluster_n", cluster_n},
          {"merge_in_cluster", merge_in_cluster},
          {"warm_trips", warm_trips}};
}

Settings GemmChoice::settings() const { return tiling() + Settings{{"swap", swapped}} + placement(); }

GemmChoice GemmChoice::turned() const {
  GemmChoice other = *this;
  std::swap(other.tile.m, other.tile.n);
  std::swap(other.cluster_m, other.cluster_n);
  other.swapped = !swapped;
  return other;
}

}  // namespace kiln::ops
