// RUN: %opt --check-rings --verify-diagnostics

tile.kernel "a_release_may_lag_by_a_trip" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  %two = tile.ring %a stages 2 {handed} : !shared
  %one = tile.ring %b stages 1 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.roles attributes {warps = 1 : i32} producer {
  ^bb0:
  } consumer {
    scf.for %k = %c0 to %n step %c1 : i32 {
      tile.wait %two
      // expected-error @below {{ring of b: the consumer holds too many slots}}
      tile.wait %one
      %is_later = arith.cmpi sgt, %k, %c0 : i32
      scf.if %is_later {
        tile.release %two
        tile.release %one
      }
    }
    %has_run = arith.cmpi slt, %c0, %n : i32
    scf.if %has_run {
      tile.release %two
      tile.release %one
    }
  }
}

tile.kernel "faults" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  %c = tile.alloc "c" : !shared
  %first = tile.ring %a stages 2 {handed} : !shared
  %second = tile.ring %b stages 2 {handed} : !shared
  %third = tile.ring %c stages 2 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // expected-error @below {{ring of a: the producer ends with a slot still held}}
  tile.roles attributes {warps = 1 : i32} producer {
    tile.acquire %first
    // expected-error @below {{the producer takes a step of the other role}}
    tile.wait %second
  } consumer {
    %sums = tile.alloc "sums" {layout = #sums} : !sums
    tile.wait %first
    tile.release %first
    // expected-error @below {{uses a tile without holding its slot}}
    tile.mma [64, 64, 16] %a, %a, %sums {warpgroup} : !shared, !shared, !sums
    scf.for %k = %c0 to %n step %c1 : i32 {
      tile.wait %third
      %is_later = arith.cmpi sgt, %k, %c0 : i32
      scf.if %is_later {
        tile.release %third
      }
    }
    // The loop may have had no trip.
    // expected-error @below {{gives up a slot that it does not hold}}
    tile.release %third
  }
}
