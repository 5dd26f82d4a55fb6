// The kernels behind `attention` and `paged_attention`. Those with hooks first take the arguments of `Place`.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// Lists, for each tile of queries, what the mask `hooks[1]` makes of its tiles of keys. It writes `visits` (batch,
/// head tile, query tile, 1 + key tiles), where an axis that the mask ignores has one entry. A list starts with its
/// length, and holds -1 for a hidden tile, and else twice the tile's number, plus one if a part of it is hidden.
Kernel survey_kernel(const Params& p, const Hooks& hooks);
/// Takes such lists as the rows of a matrix, and drops their hidden tiles.
Kernel shorten_kernel(const Params& p);

/// Takes v unless `shares_keys`, any bias, with a mask the visits, and the scale and the cap. Where `split`, the least
/// trips of a part and the parts follow, and else the arguments of `Results`. The hooks are the score and the mask.
Kernel attention_kernel(const Params& p, const Hooks& hooks);

/// Takes the parts, the starts where `ragged`, and the arguments of `Results`.
Kernel merge_kernel(const Params& p);

}  // namespace kiln::ops
