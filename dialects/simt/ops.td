// The simt dialect: what one thread does.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Simt_Dialect : Dialect {
  let name = "simt";
  let cppNamespace = "::kiln::simt";
  let summary = "What one thread does";
  let description = [{
    Scalars and control flow are those of `arith`, `math` and `scf`; a few neighbouring elements are a `vector`.
    An `scf.for` with `simt.unroll` is unrolled that many times, or wholly for 0. Shared addresses are `i32` offsets.
  }];
  let useDefaultTypePrinterParser = 1;
}

class Simt_Op<string mnemonic, list<Trait> traits = []> : Op<Simt_Dialect, mnemonic, traits>;

def Simt_Variable : TypeDef<Simt_Dialect, "Variable"> {
  let mnemonic = "variable";
  let summary = "registers that hold a scalar or a vector";
  let parameters = (ins "::mlir::Type":$content);
  let assemblyFormat = "`<` $content `>`";
}

def Simt_Opaque : TypeDef<Simt_Dialect, "Opaque"> {
  let mnemonic = "opaque";
  let summary = "a pointer, table or tensor map, by its type in C++";
  let parameters = (ins StringRefParameter<>:$spelling);
  let assemblyFormat = "`<` $spelling `>`";
}

def Simt_KernelOp : Simt_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "A `__global__` function. The block's arguments are its parameters";
  let arguments = (ins StrAttr:$title, I32Attr:$threads, I32Attr:$blocks_per_sm, I32Attr:$cluster);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$title attr-dict-with-keyword $bodyRegion";
}

def Simt_VariableOp : Simt_Op<"variable"> {
  let summary = "Declares registers";
  let arguments = (ins Optional<AnyType>:$initial);
  let results = (outs Res<Simt_Variable, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`=` $initial^ `:` type($initial))? attr-dict `->` qualified(type($result))";
}

def Simt_GetOp : Simt_Op<"get"> {
  let summary = "Reads a variable, or the element or elements from `index`, which is constant once loops are unrolled";
  let arguments = (ins Arg<Simt_Variable, "", [MemRead]>:$variable, Optional<I32>:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$variable (`[` $index^ `]`)? attr-dict `:` qualified(type($variable)) `->` type($result)";
}

def Simt_SetOp : Simt_Op<"set"> {
  let summary = "Writes a variable, or the element or elements from `index`";
  let arguments = (ins AnyType:$value, Arg<Simt_Variable, "", [MemWrite]>:$variable, Optional<I32>:$index);
  let assemblyFormat = "$value `,` $variable (`[` $index^ `]`)? attr-dict `:` type($value) `,` qualified(type($variable))";
}

def Simt_CallOp : Simt_Op<"call", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "One function of the prelude, which is about one instruction";
  let description = [{
    `callee` includes its template arguments, and `text`, if present, is passed first as a string. A `pure` call has no
    effects. With `pattern`, `callee` is an expression in which `{0}`, `{1}`, ... stand for the operands. A `callee`
    such as `.wait` is a member of the first operand, and an empty one calls that operand.
  }];
  let arguments = (ins StrAttr:$callee, Variadic<AnyType>:$values, UnitAttr:$pure, UnitAttr:$read_only,
                       UnitAttr:$pattern, OptionalAttr<StrAttr>:$text);
  let results = (outs Optional<AnyType>:$result);
  let assemblyFormat = "$callee `(` $values `)` attr-dict `:` functional-type($values, results)";
}

def Simt_RoutineOp : Simt_Op<"routine", [NoTerminator, SingleBlock]> {
  let summary = "A lambda that is always inlined. The block's arguments are its parameters";
  let results = (outs Simt_Opaque:$result);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$bodyRegion attr-dict `->` qualified(type($result))";
}

def Simt_CommentOp : Simt_Op<"comment"> {
  let summary = "Says which of the author's statements the ops after it carry out";
  let arguments = (ins StrAttr:$text);
  let assemblyFormat = "$text attr-dict";
}
