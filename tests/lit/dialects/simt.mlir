// RUN: kiln-opt %s | kiln-opt | FileCheck %s

// CHECK: simt.kernel "forms" attributes {blocks_per_sm = 0 : i32, cluster = 1 : i32, threads = 32 : i32}
simt.kernel "forms" attributes {threads = 32 : i32, blocks_per_sm = 0 : i32, cluster = 1 : i32} {
^bb0(%pointer: !simt.opaque<"f32*">):
  // CHECK: simt.comment "a comment"
  simt.comment "a comment"
  // CHECK: simt.call "thread_index"() {pure} : () -> i32
  %t = simt.call "thread_index"() {pure} : () -> i32
  // CHECK: %[[V:.*]] = simt.variable -> !simt.variable<vector<4xi32>>
  // CHECK: simt.set %{{.*}}, %[[V]][%{{.*}}] : i32, !simt.variable<vector<4xi32>>
  // CHECK: simt.get %[[V]][%{{.*}}] : !simt.variable<vector<4xi32>> -> i32
  %v = simt.variable -> !simt.variable<vector<4xi32>>
  simt.set %t, %v[%t] : i32, !simt.variable<vector<4xi32>>
  %x = simt.get %v[%t] : !simt.variable<vector<4xi32>> -> i32
  simt.call "store_global"(%pointer, %x) : (!simt.opaque<"f32*">, i32) -> ()
}
