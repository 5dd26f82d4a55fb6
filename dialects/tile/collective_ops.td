// The ops that passes make of reductions, scans and sorts. They work on whole fragments.
include "dialects/tile/base.td"

def Tile_WarpReduceOp : Tile_Op<"warp_reduce"> {
  let summary = "Reduces within each warp. Along `axis`, `to` has one place for each warp that shares a result";
  let description = [{ Where its layout gives lanes places along `axis` too, each lane reduces only its own elements. }];
  let arguments = (ins Tile_Reduction:$kind, Arg<Tile_Buffer, "", [MemRead]>:$from,
                       Arg<Tile_Buffer, "", [MemWrite]>:$to, Optional<Tile_Combiner>:$combiner, I32Attr:$axis);
  let assemblyFormat = "$kind $from `to` $to `axis` $axis (`by` $combiner^)? attr-dict `:` type(operands)";
}

def Tile_FlipOp : Tile_Op<"flip"> {
  let summary = "Turns to the other half of a shared tile that `tile.alternates`, and gives its number";
  let description = [{
    After each flip the threads write that half, meet, and read it. Nobody can write it again before the meeting of the
    next flip, so no second barrier has to guard the reads.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$buffer);
  let results = (outs I32:$half);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}

def Tile_ScanOp : Tile_Op<"scan"> {
  let summary = "Replaces the elements by their inclusive sums. Warps that share a line meet once, over `buffer`";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$tile,
                       Arg<Optional<Tile_Buffer>, "", [MemRead, MemWrite]>:$buffer, I32Attr:$axis);
  let assemblyFormat = "$tile `axis` $axis (`through` $buffer^)? attr-dict `:` type(operands)";
}

def Tile_SortKeysOp : Tile_Op<"sort_keys", [AttrSizedOperandSegments]> {
  let summary = "Fills `sorted` with the least of `keys` along `axis`, rising. The threads meet as they need to";
  let description = [{ A key is an unsigned word from each tile, of which the first counts most. }];
  let arguments = (ins Arg<Variadic<Tile_Buffer>, "", [MemRead]>:$keys, Arg<Variadic<Tile_Buffer>, "", [MemWrite]>:$sorted,
                       Arg<Optional<Tile_Buffer>, "", [MemRead, MemWrite]>:$buffer, I32Attr:$axis);
  let assemblyFormat = "$keys `to` $sorted `axis` $axis (`through` $buffer^)? attr-dict `:` type(operands)";
}
