// The ops that passes add: chosen instructions, roles, rings, waits and barriers.
include "dialects/tile/base.td"
include "dialects/tile/collective_ops.td"

def Tile_ClipOp : Tile_Op<"clip", [Pure, SameVariadicOperandSize, AllTypesMatch<["source", "result"]>]> {
  let summary = "A tensor with its own coordinates, in range only from `lows` up to `highs`. Views become this";
  let arguments = (ins Tile_Tensor:$source, Variadic<Tile_Index>:$lows, Variadic<Tile_Index>:$highs);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    $source `[` $lows `:` type($lows) `]` `[` $highs `:` type($highs) `]` attr-dict `:` qualified(type($source))
  }];
}

def Tile_CheckOp : Tile_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the kernel with `text` unless `value` is from `low` to `high`";
  let description = [{ Unlike `tile.assert`, it is none of the author's effects, so it may be repeated or run early. }];
  let arguments = (ins Tile_Index:$value, SI64Attr:$low, SI64Attr:$high, StrAttr:$text);
  let assemblyFormat = "$value `from` $low `to` $high `,` $text attr-dict `:` type($value)";
}

def Tile_FetchOp : Tile_Op<"fetch", [AttrSizedOperandSegments]> {
  let summary = "Copies a window into a shared tile of its type, or a slice. Its axes lie along the tensor's `axes`";
  let description = [{
    `engine` is the fastest means that may apply; where only the device can tell, the threads copy if it does not.
    With `multicast`, the blocks of a cluster along that axis of the grid fetch the same window, and each loads its
    share for all. With `to_cache` it only asks L2 for that, and the tile just gives the shape. Where `once`
    holds, no other cluster fetches these windows.

    Along the tile's axis `edge`, the tensor's end stays where it is for `edge_loops` loops around the fetch, so slots
    keep the zeros beyond it. If only the device knows that end, the lines before it come in boxes of `strip`.
    `unseen` has a bit for each axis along which nothing beyond the end can reach a result, so that it may be anything.
  }];
  let arguments = (ins Arg<Tile_Tensor, "", [MemRead]>:$tensor, Variadic<Tile_Index>:$indices,
                       Arg<Tile_Buffer, "", [MemWrite]>:$tile, Optional<I1>:$once, DenseI32ArrayAttr:$axes,
                       OptionalAttr<I32Attr>:$multicast, OptionalAttr<I32Attr>:$edge, OptionalAttr<I32Attr>:$strip,
                       DefaultValuedAttr<Tile_Engine, "::kiln::tile::Engine::threads">:$engine, UnitAttr:$to_cache,
                       DefaultValuedAttr<I32Attr, "0">:$edge_loops, DefaultValuedAttr<I32Attr, "0">:$unseen);
  let assemblyFormat = [{
    $tensor `[` $indices `]` `to` $tile `by` $engine (`once` $once^)? attr-dict `:` type(operands)
  }];
}

def Tile_FlushOp : Tile_Op<"flush"> {
  let summary = "Stores a fragment by TMA. Each team of `warps` passes its part through its own part of `staging`";
  let description = [{
    `staging` has the shape (teams times buffers, the pieces of a batch, a piece's lines, a piece's line). The last
    `held` batches stay in the fragment, for a `tile.flush_held`. One that `adds` is an atomic for each element.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$tile, Arg<Tile_Tensor, "", [MemWrite]>:$tensor,
                       Variadic<Tile_Index>:$indices, Arg<Tile_Buffer, "", [MemWrite]>:$staging, DenseI32ArrayAttr:$axes,
                       DefaultValuedAttr<I32Attr, "1">:$warps, DefaultValuedAttr<I32Attr, "0">:$held,
                       UnitAttr:$adds);
  let assemblyFormat = "$tile `to` $tensor `[` $indices `]` `through` $staging attr-dict `:` type(operands)";
}

def Tile_FlushHeldOp : Tile_Op<"flush_held"> {
  let summary = "Stores the next batch, or `all`, that the last flush of `tile` has held back, if there is any";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$tile, UnitAttr:$all);
  let assemblyFormat = "$tile attr-dict `:` type(operands)";
}

def Tile_MmaOp : Tile_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "`c += a b` on tensor cores, with operands in the types and layouts that the instruction needs";
  let description = [{
    `shape` is one instruction's. A `warpgroup` one runs on until a `tile.mma_wait`. Where `accumulate` is false, the
    old `c` counts as zero.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$a, Arg<Tile_Buffer, "", [MemRead]>:$b,
                       Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$c, Arg<Optional<Tile_Buffer>, "", [MemRead]>:$meta,
                       Optional<I1>:$accumulate, DenseI32ArrayAttr:$shape, UnitAttr:$warpgroup, UnitAttr:$transpose_a,
                       UnitAttr:$transpose_b);
  let assemblyFormat = [{
    $shape $a `,` $b `,` $c (`meta` $meta^)? (`accumulate` $accumulate^)? attr-dict `:` type(operands)
  }];
}

def Tile_MmaWaitOp : Tile_Op<"mma_wait"> {
  let summary = "Waits until at most `pending` of the warp's newest `tile.mma` run on. `tiles` are those that it frees";
  let arguments = (ins I32Attr:$pending, Variadic<Tile_Buffer>:$tiles);
  let assemblyFormat = "$pending (`frees` $tiles^ `:` type($tiles))? attr-dict";
}

def Tile_TradeOp : Tile_Op<"trade"> {
  let summary = "Copies a fragment to one in whose layout the lowest `lanes` have traded places with registers";
  let description = [{
    Those are the registers whose numbers count in steps of `run`. In `to` they hold what the lanes held.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$from, Arg<Tile_Buffer, "", [MemWrite]>:$to, I32Attr:$lanes,
                       I32Attr:$run);
  let assemblyFormat = "$from `to` $to attr-dict `:` type(operands)";
}

// Blocks and roles.

def Tile_BlockOp : Tile_Op<"block", [Pure]> {
  let summary = "The number of the hardware's block, and how many there are";
  let results = (outs I32:$index, I32:$count);
  let assemblyFormat = "attr-dict";
}

def Tile_ReciprocalOp : Tile_Op<"reciprocal", [Pure]> {
  let summary = "What `quotient_by` needs of a positive divisor";
  let arguments = (ins I32:$divisor);
  let results = (outs I32:$result);
  let assemblyFormat = "$divisor attr-dict";
}

def Tile_QuotientByOp : Tile_Op<"quotient_by", [Pure]> {
  let summary = "Divides a number from 0 on, by multiplying";
  let arguments = (ins I32:$number, I32:$divisor, I32:$reciprocal);
  let results = (outs I32:$result);
  let assemblyFormat = "$number `,` $divisor `,` $reciprocal attr-dict";
}

def Tile_InBandsOp : Tile_Op<"in_bands", [Pure]> {
  let summary = "The patch that takes the turn of (x, y), if a grid is walked in bands of rows, column by column";
  let description = [{ `last_band` is the number of rows in the last band, and `reciprocal` is its own. }];
  let arguments = (ins I32:$x, I32:$y, I32:$columns, I32:$rows, I32:$last_band, Optional<I32>:$reciprocal, I32Attr:$band);
  let results = (outs I32:$column, I32:$row);
  let assemblyFormat = "$x `,` $y `of` $columns `,` $rows `,` $last_band (`,` $reciprocal^)? attr-dict";
}

def Tile_RolesOp : Tile_Op<"roles", [NoTerminator, SingleBlock, NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Two programs side by side: `warps` added warps fill the rings, and the author's threads do the rest";
  let description = [{
    The blocks of a cluster share their multicast rings while `shares` holds.

    A block has `idle_warps` more, and `blocks` of them fit on an SM. Each of the author's threads may use `registers`.
    Where `producer_registers` is given, the other warps hand them all that they have beyond it.
  }];
  let arguments = (ins I32Attr:$warps, Optional<I1>:$shares, OptionalAttr<I32Attr>:$producer_registers,
                       DefaultValuedAttr<I32Attr, "0">:$idle_warps, DefaultValuedAttr<I32Attr, "1">:$blocks,
                       DefaultValuedAttr<I32Attr, "0">:$registers);
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "(`shares` $shares^)? attr-dict-with-keyword `producer` $producer `consumer` $consumer";
}

// Splits. Several blocks, its parts, stand for one of the author's: each takes a range of one loop's trips.

def Tile_SplitOp : Tile_Op<"split", [Pure]> {
  let summary = "How the launcher cut this call. runtime/launch/splitting.inc has the meaning";
  let results = (outs I32:$whole, I32:$parts, I32:$length);
  let assemblyFormat = "attr-dict";
}

def Tile_PartOp : Tile_Op<"part", [Pure]> {
  let summary = "Which of how many parts this block is. `place-blocks` replaces it, as it does the grid's indices";
  let description = [{
    `length` is the trips of each part but the last, or 0 for equal shares. `slot` counts the split blocks.
  }];
  let results = (outs I32:$number, I32:$count, I32:$length, I32:$slot);
  let assemblyFormat = "attr-dict";
}

def Tile_MergeOp : Tile_Op<"merge"> {
  let summary = "Adds up the parts' `sums` in their order, through the workspace, in the part that arrives last";
  let description = [{ It gives true in that one. No part waits, and the threads meet as they need to. }];
  let arguments = (ins Arg<Variadic<Tile_Buffer>, "", [MemRead, MemWrite]>:$sums, I32:$number, I32:$count, I32:$slot,
                       I1:$expects_last);
  let results = (outs I1:$result);
  let assemblyFormat = "$sums `part` $number `of` $count `in` $slot `expects_last` $expects_last attr-dict `:` type($sums)";
}

def Tile_ClusterMergeOp : Tile_Op<"cluster_merge"> {
  let summary = "The same for parts that form a cluster: the first reads the others' `buffer`";
  let description = [{
    Where the others' sums are `sent`, the first one's `buffer` has room for them all and then for an mbarrier. It is
    live from the start, so no part waits to be let in.
  }];
  let arguments = (ins Arg<Variadic<Tile_Buffer>, "", [MemRead, MemWrite]>:$sums, I32:$number,
                       Arg<Tile_Buffer, "", [MemWrite]>:$buffer, UnitAttr:$sent);
  let results = (outs I1:$result);
  let assemblyFormat = "$sums `part` $number `through` $buffer attr-dict `:` type($sums) `through` qualified(type($buffer))";
}

// Rings. Each step moves a cursor of its own, which lives outside all loops, so steps can move as other ops do.

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Gives each tile `stages` slots";
  let description = [{
    Between `tile.acquire` and `tile.commit` the tiles name the slot being filled, elsewhere the one last waited for.
    A `handed` ring passes slots between roles by mbarriers; the others count `cp.async` groups.
    `barriers` is where those mbarriers start in shared memory. A ring that is filled `through_registers` has two
    stages, which are final. The slots of a `spare` ring beyond its first are the first to go when memory is short.
  }];
  let arguments = (ins Variadic<Tile_Buffer>:$tiles, I32Attr:$stages, UnitAttr:$handed,
                       UnitAttr:$through_registers, UnitAttr:$spare, OptionalAttr<I32Attr>:$barriers);
  let results = (outs Tile_Ring:$result);
  let assemblyFormat = "$tiles `stages` $stages attr-dict `:` type($tiles)";
}

class Tile_RingStep<string mnemonic, string text> : Tile_Op<mnemonic> {
  let summary = text;
  let arguments = (ins Tile_Ring:$ring);
  let assemblyFormat = "$ring attr-dict";
}
def Tile_AcquireOp : Tile_RingStep<"acquire", "Takes the next slot to fill, once it is free">;
def Tile_CommitOp : Tile_RingStep<"commit", "Ends the filling of a slot">;
def Tile_WaitOp : Tile_RingStep<"wait", "Takes the next slot to read, once it is full">;
def Tile_ReleaseOp : Tile_RingStep<"release", "Frees the oldest slot that was read">;

def Tile_CopyGroupOp : Tile_Op<"copy_group"> {
  let summary = "Closes the thread's group of `cp.async` copies";
  let assemblyFormat = "attr-dict";
}

def Tile_CopyWaitOp : Tile_Op<"copy_wait"> {
  let summary = "Waits until at most `pending` of the thread's newest groups run on. The others have written `tiles`";
  let arguments = (ins I32Attr:$pending, Variadic<Tile_Buffer>:$tiles);
  let assemblyFormat = "$pending `fills` $tiles attr-dict `:` type($tiles)";
}

// Order between threads.

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "All of the author's threads meet";
  let description = [{
    Before that, with `drain` each waits for its TMA stores, and with `fence_shared` or `fence_global` orders its
    ordinary accesses with those of the async proxy.
  }];
  let arguments = (ins UnitAttr:$fence_shared, UnitAttr:$fence_global, UnitAttr:$drain);
  let assemblyFormat = "attr-dict";
}

def Tile_MeetOp : Tile_Op<"meet"> {
  let summary = "The producer and the author's threads wait for each other";
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Tile_Op<"take_turn"> {
  let summary = "Waits until the warpgroup before this one has passed the turn at the tensor cores";
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Passes the turn to the next warpgroup";
  let assemblyFormat = "attr-dict";
}
