// The kernels behind `attention` and `paged_attention`. The first two start with the arguments of `Place`.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// Lists, for each tile of queries, the tiles of keys that the mask `hooks[1]` does not hide. It writes `visits`
/// (batch, head tile, query tile, 1 + key tiles), where an axis that the mask ignores has one entry. A list starts with
/// its length, and holds twice each tile's number, plus one if the mask hides a part of it.
Kernel visits_kernel(const Params& p, const Hooks& hooks);

/// Takes v unless `shares_keys`, any bias, with a mask the visits, and the scale and the cap. Where `split`, the least
/// trips of a part and the parts follow, and else the arguments of `Results`. The hooks are the score and the mask.
Kernel attention_kernel(const Params& p, const Hooks& hooks);

/// Takes the parts, the starts where `ragged`, and the arguments of `Results`.
Kernel merge_kernel(const Params& p);

}  // namespace kiln::ops
