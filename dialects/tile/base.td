// The tile dialect, its types and its attributes.
#ifndef KILN_TILE_BASE
#define KILN_TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::kiln::tile";
  let summary = "What a whole block does, in order";
  let description = [{
    Tiles are mutable buffers with one layout each. Scalars are SSA values of `arith`, `math` and `scf`, so their
    integer types have no sign; the element type of a tile or tensor has one (`i8` is signed, `ui8` unsigned).
    Arithmetic on the author's `i32` and `i64` carries `overflow<nsw>`; all other integer arithmetic wraps.
    Every loop's step is positive.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;

  // What passes tell each other. Only `stages` and `chunks` are part of the stored format.
  let discardableAttrs = (ins
    // On the kernel, from the caller.
    "::mlir::StringAttr":$arch,  // sm_80 if absent
    "::mlir::UnitAttr":$precise,
    "::mlir::UnitAttr":$wide,    // the variant has wide indices
    "::mlir::UnitAttr":$frugal,  // a second attempt: spend no shared memory on speed
    "::kiln::tile::ScheduleAttr":$schedule,  // `fill-schedule` decides what the caller left open
    // On the kernel, from passes.
    "::mlir::IntegerAttr":$threads,       // a copy of the grid's, which spares a search past every constant
    "::mlir::IntegerAttr":$shared_bytes,  // where shared memory ends
    "::mlir::UnitAttr":$optional_pairs,  // its clusters of two share loads only in the calls where that pays

    // On a `tile.tensor`: unit axis, alignment, whole rows, long axis. If absent, the best row-major facts.
    "::mlir::DenseI32ArrayAttr":$facts,
    // On a shared `tile.alloc`.
    "::mlir::UnitAttr":$pinned,     // the author gave its layout
    "::mlir::IntegerAttr":$offset,  // where its first slot starts
    "::mlir::UnitAttr":$handed_back,  // the author's threads write it, and the producer reads it
    "::mlir::UnitAttr":$alternates,  // threads exchange values through its two halves in turn: see `tile.flip`
    // On a load: why it cannot run ahead, and the way out.
    "::mlir::StringAttr":$obstacle,
    // On an op that gives an integer: its least and greatest value.
    "::mlir::DenseI64ArrayAttr":$range,
    // On a statement: its comment in the printed source.
    "::mlir::StringAttr":$comment,
    // On a `tile.atomic`: the author wrote it outside `parallel`.
    "::mlir::UnitAttr":$ordering,

    // On a `tile.parallel`.
    "::mlir::IntegerAttr":$async,   // it copies to a shared tile by cp.async, this many elements at a time
    "::mlir::UnitAttr":$gathers,    // it is the author's own such loop, and may stand wherever a `tile.fetch` does
    "::mlir::UnitAttr":$ahead,      // it loads for a later trip, into registers
    "::mlir::UnitAttr":$streaming,  // it copies a window to a shared tile, and so has no use for L1
    "::mlir::UnitAttr":$seldom,     // all it does is a branch that is seldom taken: test all iterations, branch once
    // On a `tile.release` or a `tile.parallel`: it frees or fills another slot than the statements before it read.
    "::mlir::UnitAttr":$settled,

    // On an `scf.for`.
    "::mlir::IntegerAttr":$stages,  // it is `pipelined`
    "::mlir::UnitAttr":$chunks,     // its trips are parts of one `parallel` of the author's, and so independent
    "::mlir::UnitAttr":$blocks,     // its trips are the author's blocks
    "::mlir::UnitAttr":$rotated     // it finishes the work of the trip before
  );
  let extraClassDeclaration = [{
    void add_program_ops();
    void add_schedule_ops();
  }];
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

def Tile_Tensor : TypeDef<Tile_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "a tensor or view in global memory";
  let parameters = (ins "int":$rank, "::mlir::Type":$element);
  let assemblyFormat = "`<` $rank `,` $element `>`";
  let genVerifyDecl = 1;
}

def Tile_Buffer : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a tile";
  let description = [{ `!tile.buffer<64x32xf16, shared>` or `!tile.buffer<64xf32, fragment>`. }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$element, "bool":$shared);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int getRank() const { return static_cast<int>(getShape().size()); }
    int64_t getSize() const;
  }];
}

def Tile_Ring : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "a ring of slots";
}

def Tile_Combiner : TypeDef<Tile_Dialect, "Combiner"> {
  let mnemonic = "combiner";
  let summary = "the author's way to combine two elements";
}

def Tile_Memory : AnyTypeOf<[Tile_Tensor, Tile_Buffer]>;
def Tile_Index : AnyTypeOf<[I32, I64]>;
def Tile_Scalar : Type<CPred<"::kiln::tile::is_scalar($_self)">, "a scalar">;

def Tile_FragmentLayout : AttrDef<Tile_Dialect, "FragmentLayout"> {
  let mnemonic = "fragment";
  let summary = "Which register of which thread holds each element";
  let description = [{
    Digits are (extent, axis, stride), least significant first; a lone extent is a replica.
    `#tile.fragment<reg [(2, 1, 1), (2, 0, 8)], lane [(4, 1, 2), (8, 0, 1)], warp [(4)]>`
  }];
  let parameters = (ins AttrParameter<"::kiln::layout::Fragment", "", "const ::kiln::layout::Fragment&">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Tile_SharedLayout : AttrDef<Tile_Dialect, "SharedLayout"> {
  let mnemonic = "shared";
  let summary = "Where each element lies in shared memory: panels along one axis, then a swizzle";
  let parameters = (ins "int":$unit_axis, "int":$line_bytes, "bool":$swizzled);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_Schedule : AttrDef<Tile_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How the author's blocks are laid onto the GPU";
  let description = [{
    `#tile.schedule<"cluster=2x1x1 band=8">`. Any `splits` above 1 asks for the form that takes its parts from the call,
    unless they merge in a cluster.
  }];
  let parameters = (ins AttrParameter<"::kiln::Schedule", "", "const ::kiln::Schedule&">:$value);
  let hasCustomAssemblyFormat = 1;
}

class Tile_Enum<string name, list<string> cases>
    : I32EnumAttr<name, "", !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::kiln::tile";
}
def Tile_TensorKind : Tile_Enum<"TensorKind", ["input", "output", "inout", "table", "workspace", "zeroed_workspace"]>;
def Tile_Reduction : Tile_Enum<"Reduction", ["sum", "max", "min", "custom"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind", ["add", "max", "min", "cas"]>;
def Tile_Engine : Tile_Enum<"Engine", ["threads", "async", "tma"]>;

#endif
