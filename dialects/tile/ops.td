// The ops that the front end records: the author's program.
include "dialects/tile/base.td"

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "A sequential program for one block";
  let description = [{
    `version` is that of the stored format. The body's own block holds the declarations, one `tile.grid`, and, after
    the grid, the statements.
  }];
  let arguments = (ins StrAttr:$title, I32Attr:$version);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$title `version` $version attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

// Declarations. They state no effects, so that an unused one stays in the signature.

def Tile_DimOp : Tile_Op<"dim", [HasParent<"KernelOp">]> {
  let summary = "A run-time size, never negative, bound from the arguments' shapes";
  let arguments = (ins StrAttr:$title);
  let results = (outs Tile_Index:$result);
  let assemblyFormat = "$title attr-dict `:` type($result)";
}

def Tile_ScalarOp : Tile_Op<"scalar", [HasParent<"KernelOp">]> {
  let summary = "A scalar argument";
  let arguments = (ins StrAttr:$title, UnitAttr:$is_unsigned);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$title attr-dict `:` type($result)";
}

def Tile_TensorOp : Tile_Op<"tensor", [HasParent<"KernelOp">]> {
  let summary = "A tensor argument, table or workspace";
  let description = [{ The host computes the extents, from dims, integer scalars, `tile.sm_count` and constants. }];
  let arguments = (ins Tile_TensorKind:$kind, StrAttr:$title, Variadic<Tile_Index>:$extents);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$kind $title (`[` $extents^ `:` type($extents) `]`)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_GridOp : Tile_Op<"grid", [HasParent<"KernelOp">]> {
  let summary = "The block's indices, each of its extent's type. The host computes the extents";
  let arguments = (ins Variadic<Tile_Index>:$extents, I32Attr:$threads);
  let results = (outs Variadic<Tile_Index>:$indices);
  let assemblyFormat = "`[` $extents `]` `threads` $threads attr-dict `:` functional-type($extents, $indices)";
  let hasVerifier = 1;
}

def Tile_SmCountOp : Tile_Op<"sm_count", [Pure]> {
  let summary = "The number of multiprocessors";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

// Tensors, tiles and their parts.

def Tile_TensorAtOp : Tile_Op<"tensor_at", [Pure, SameVariadicOperandSize]> {
  let summary = "A tensor described by run-time values";
  let description = [{
    Strides count elements; a 4-bit tensor needs a constant stride of 1. The memory is no argument's. Two such tensors
    may overlap.
  }];
  let arguments = (ins I64:$address, Variadic<Tile_Index>:$extents, Variadic<Tile_Index>:$strides);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    $address `[` $extents `:` type($extents) `]` `[` $strides `:` type($strides) `]` attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A part of a tensor";
  let description = [{
    `kinds` says how many of `bounds` each axis takes: 0 for all of it, 1 for an index that drops it, 2 for a start and
    a length. An element is in range if it is so in the view and in the parent.
  }];
  let arguments = (ins Tile_Tensor:$source, DenseI32ArrayAttr:$kinds, Variadic<Tile_Index>:$bounds);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    $source $kinds (`(` $bounds^ `:` type($bounds) `)`)? attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_ExtentOp : Tile_Op<"extent", [Pure]> {
  let summary = "A tensor's size. That of a span is `max(0, min(length, parent - start))`";
  let arguments = (ins Tile_Tensor:$source, I32Attr:$axis);
  let results = (outs Tile_Index:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A tile, unwritten, that lives to the end of the enclosing block";
  let description = [{ A `layout` that the author gave is kept; the others are inferred. }];
  let arguments = (ins OptionalAttr<StrAttr>:$title,
                       OptionalAttr<AnyAttrOf<[Tile_FragmentLayout, Tile_SharedLayout]>>:$layout);
  let results = (outs Res<Tile_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "($title^)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "A part of a tile. A size of 0 drops the axis; where all are dropped the result has shape 1";
  let arguments = (ins Tile_Buffer:$source, Variadic<I32>:$offsets, DenseI64ArrayAttr:$sizes);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` $sizes attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_ReshapeOp : Tile_Op<"reshape", [Pure]> {
  let summary = "The bits of a tile, in row-major order and low bits first, as a tile of another shape or element type";
  let arguments = (ins Tile_Buffer:$source);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

// Elements. Values have the element type, without its sign.

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads one element. Out of range, a tensor gives zero bits";
  let arguments = (ins Arg<Tile_Memory, "", [MemRead]>:$memory, Variadic<Tile_Index>:$indices);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$memory `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes one element. Out of range, a tensor ignores it";
  let arguments = (ins Tile_Scalar:$value, Arg<Tile_Memory, "", [MemWrite]>:$memory, Variadic<Tile_Index>:$indices);
  let assemblyFormat = "$value `,` $memory `[` $indices `]` attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_AtomicOp : Tile_Op<"atomic", [AttrSizedOperandSegments]> {
  let summary = "Updates one element and gives its old value, or zero out of range";
  let description = [{
    `cas` stores `value` if the element has the bits of `expected`. Outside `tile.parallel` it releases the block's
    earlier writes and acquires other blocks'.
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Tile_Scalar:$value, Arg<Tile_Memory, "", [MemRead, MemWrite]>:$memory,
                       Variadic<Tile_Index>:$indices, Optional<Tile_Scalar>:$expected);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = [{
    $kind $value `,` $memory `[` $indices `]` (`expected` $expected^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_ConvertOp : Tile_Op<"convert", [Pure]> {
  let summary = "Converts to or from a float, rounding once, as `encode_value` does";
  let description = [{
    `is_unsigned` describes the integer side, which is never `i1`. Between integers, `arith` converts.
  }];
  let arguments = (ins Tile_Scalar:$value, UnitAttr:$is_unsigned);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_MultipleOp : Tile_Op<"multiple", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "The author's promise that `value` is a multiple of `factor`";
  let arguments = (ins Tile_Index:$value, ConfinedAttr<I64Attr, [IntPositive]>:$factor);
  let results = (outs Tile_Index:$result);
  let assemblyFormat = "$value `of` $factor attr-dict `:` type($value)";
}

def Tile_InlineOp : Tile_Op<"inline_cuda", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The author's own CUDA expression. `{0}`, `{1}`, ... stand for the operands";
  let description = [{ `types` has the operands' types and then the result's, with their signs. }];
  let arguments = (ins StrAttr:$text, Variadic<Tile_Scalar>:$values, TypeArrayAttr:$types);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$text `(` $values `)` attr-dict `:` functional-type($values, $result)";
  let hasVerifier = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "`printf`. The format has `%%`, and one `%lld`, `%llu`, `%g`, `%.9g` or `%.17g` for each value";
  let arguments = (ins StrAttr:$format, Variadic<AnyTypeOf<[I64, F64]>>:$values);
  let assemblyFormat = "$format (`,` $values^ `:` type($values))? attr-dict";
  let hasVerifier = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the kernel with `text` unless `condition` holds";
  let arguments = (ins I1:$condition, StrAttr:$text);
  let assemblyFormat = "$condition `,` $text attr-dict";
}

// Whole tiles. Each op reads all of its inputs before it writes. Copies convert the element type.

def Tile_ParallelOp : Tile_Op<"parallel", [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Independent iterations, spread over the threads. The block takes one `i32` index for each axis";
  let arguments = (ins DenseI64ArrayAttr:$shape, OptionalAttr<Tile_FragmentLayout>:$layout);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$shape attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Tile_CopyInOp : Tile_Op<"copy_in"> {
  let summary = "Copies the window at `indices` into a tile, which covers the tensor's trailing axes";
  let arguments = (ins Arg<Tile_Tensor, "", [MemRead]>:$tensor, Variadic<Tile_Index>:$indices,
                       Arg<Tile_Buffer, "", [MemWrite]>:$tile);
  let assemblyFormat = "$tensor `[` $indices `]` `to` $tile attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_CopyOutOp : Tile_Op<"copy_out"> {
  let summary = "Copies a tile into the window at `indices`";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$tile, Arg<Tile_Tensor, "", [MemWrite]>:$tensor,
                       Variadic<Tile_Index>:$indices);
  let assemblyFormat = "$tile `to` $tensor `[` $indices `]` attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy"> {
  let summary = "Copies between tiles of one shape";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$from, Arg<Tile_Buffer, "", [MemWrite]>:$to);
  let assemblyFormat = "$from `to` $to attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_FillOp : Tile_Op<"fill"> {
  let summary = "Sets every element to `value`";
  let arguments = (ins Arg<Tile_Buffer, "", [MemWrite]>:$tile, Tile_Scalar:$value);
  let assemblyFormat = "$tile `,` $value attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_GemmOp : Tile_Op<"gemm"> {
  let summary = "`c += a b`";
  let description = [{
    With `meta`, `a` holds the kept values of a 2:4 matrix (1:2 for `f32`). The types of `a` and `b` may differ. An
    integer `c` needs integer operands and wraps; sums for a float `c` are formed in at least `f32`. `warps`, if
    present, asks for that many warps along M and along N.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$a, Arg<Tile_Buffer, "", [MemRead]>:$b,
                       Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$c, Arg<Optional<Tile_Buffer>, "", [MemRead]>:$meta,
                       UnitAttr:$transpose_a, UnitAttr:$transpose_b, UnitAttr:$transpose_meta, UnitAttr:$tf32,
                       UnitAttr:$fast_accum, OptionalAttr<DenseI32ArrayAttr>:$warps);
  let assemblyFormat = "$a `,` $b `,` $c (`meta` $meta^)? attr-dict `:` type(operands)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getM() { return getC().getType().getShape()[0]; }
    int64_t getN() { return getC().getType().getShape()[1]; }
    int64_t getK() { return getB().getType().getShape()[getTransposeB() ? 1 : 0]; }
  }];
}

def Tile_CombinerOp : Tile_Op<"combiner", [Pure, SingleBlock]> {
  let summary = "An associative and commutative function of two scalars, which leaves any as it is beside `identity`";
  let description = [{ Its body holds no loop, branch or op with effects. }];
  let arguments = (ins Tile_Scalar:$identity);
  let results = (outs Tile_Combiner:$result);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$identity `:` type($identity) attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Tile_CombinedOp : Tile_Op<"combined", [Pure, Terminator, HasParent<"CombinerOp">]> {
  let summary = "The result of a combiner";
  let arguments = (ins Tile_Scalar:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_ReduceOp : Tile_Op<"reduce"> {
  let summary = "Overwrites `to` with a reduction of `from` along `axis`";
  let description = [{
    Elements are converted to the type of `to` first. Sums of floats narrower than `f32` are formed in `f32`. The kind
    `custom`, and no other, has a `combiner`.
  }];
  let arguments = (ins Tile_Reduction:$kind, Arg<Tile_Buffer, "", [MemRead]>:$from,
                       Arg<Tile_Buffer, "", [MemWrite]>:$to, Optional<Tile_Combiner>:$combiner, I32Attr:$axis);
  let assemblyFormat = "$kind $from `to` $to `axis` $axis (`by` $combiner^)? attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_ArgmaxOp : Tile_Op<"argmax"> {
  let summary = "`tile.reduce max`, and in `where`, a tile of integers, the first place of each maximum (0 if all are NaN)";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$from, Arg<Tile_Buffer, "", [MemWrite]>:$to,
                       Arg<Tile_Buffer, "", [MemWrite]>:$where, I32Attr:$axis);
  let assemblyFormat = "$from `to` $to `,` $where `axis` $axis attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_CumsumOp : Tile_Op<"cumsum"> {
  let summary = "Inclusive sums along `axis`, with the types of `tile.reduce`";
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$from, Arg<Tile_Buffer, "", [MemWrite]>:$to, I32Attr:$axis);
  let assemblyFormat = "$from `to` $to `axis` $axis attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_SortOp : Tile_Op<"sort"> {
  let summary = "Sorts along `axis`, and keeps as many of the first as `to` has room for. `where` gets their places";
  let description = [{
    Elements are converted to the type of `to` first. -0 is less than +0, NaNs come last in either direction, and equal
    elements keep their order.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$from, Arg<Tile_Buffer, "", [MemWrite]>:$to,
                       Arg<Optional<Tile_Buffer>, "", [MemWrite]>:$where, I32Attr:$axis, UnitAttr:$descending);
  let assemblyFormat = "$from `to` $to (`,` $where^)? `axis` $axis attr-dict `:` type(operands)";
  let hasVerifier = 1;
}
