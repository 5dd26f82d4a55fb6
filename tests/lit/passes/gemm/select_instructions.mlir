// One gemm, for each target and element type.
// DEFINE: %{select} = kiln-opt --select-instructions | FileCheck %s --implicit-check-not=tile.gemm --check-prefix
// RUN: %opt | sed s/sm_80/sm_75/ | %{select}=F16-75
// RUN: %opt | %{select}=F16-80
// RUN: %opt | sed s/sm_80/sm_120/ | %{select}=F16-80
// RUN: %opt | sed s/sm_80/sm_90a/ | %{select}=F16-90
// RUN: %opt | sed 's/sm_80/sm_90a/; s/threads 128/threads 64/' | %{select}=F16-80
// RUN: %opt | sed 's/sm_80/sm_75/; s/xf16/xi8/g; s/xf32/xi32/g' | %{select}=I8-75
// RUN: %opt | sed 's/sm_80/sm_75/; s/xf16/xi4/g; s/xf32/xi32/g' | %{select}=I4-75
// RUN: %opt | sed 's/xf16/xi8/g; s/xf32/xi32/g' | %{select}=BYTE-80
// RUN: %opt | sed 's/xf16/xi4/g; s/xf32/xi32/g' | %{select}=I4-80
// RUN: %opt | sed 's/sm_80/sm_89/; s/xf16/xf8E4M3FN/g' | %{select}=BYTE-80
// RUN: %opt | sed 's/sm_80/sm_90a/; s/xf16/xf8E4M3FN/g' | %{select}=BYTE-90
// RUN: %opt | sed 's/sm_80/sm_90a/; s/xf16/xi8/g; s/xf32/xi32/g' | %{select}=BYTE-90
// RUN: %opt | sed 's/xf16/xf32/g' | %{select}=EXACT --implicit-check-not=tile.mma
// RUN: %opt | sed 's/xf16/xf32/g; s/{transpose_b}/{tf32, transpose_b}/' | %{select}=F16-75

// F16-75: tile.mma [16, 8, 8]
// I8-75: tile.mma [8, 8, 16]
// I4-75: tile.mma [8, 8, 32]
// F16-80: tile.mma [16, 8, 16] {{.*}} : !tile.buffer<{{.*}}fragment>, !tile.buffer<{{.*}}fragment>, !tile
// BYTE-80: tile.mma [16, 8, 32]
// I4-80: tile.mma [16, 8, 64]
// F16-90: tile.mma [64, 64, 16] {{.*}}warpgroup} : !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>
// BYTE-90: tile.mma [64, 64, 32] {{.*}}warpgroup
// EXACT: arith.mulf
tile.kernel "product" version 1 attributes {tile.arch = "sm_80"} {
  %n = tile.scalar "N" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  %c = tile.alloc "c" : !sums
  tile.gemm %a, %b, %c {transpose_b} : !shared, !shared, !sums
}
