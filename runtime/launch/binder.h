// Checks one call's arguments against a signature, without allocating.
#pragma once

#include <kiln/view.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/launch/call.h"
#include "runtime/launch/tape.h"
#include "runtime/support/small_buffer.h"

namespace kiln::runtime {

/// Where a call runs.
struct Site {
  Memory memory = Memory::host;
  int gpu_index = -1;
  int sm_count = 0;
};

/// One call, as the slots of a `Tape`. A workspace's address is its offset until `Binder::place_workspaces`.
struct Frame {
  SmallBuffer<std::int64_t, 512> slots;
  /// The zeroed workspaces come first.
  std::int64_t workspace_bytes = 0, zeroed_bytes = 0;
  bool empty_grid = false;
  /// Whether the call needs a variant with wide indices.
  bool wide = false;
  /// Whether it needs one that splits blocks.
  bool split = false;
};

class Binder {
 public:
  /// What the checks need of one argument.
  struct Entry {
    int index, slot, rank, bits;
    std::vector<int> extents;  // the slots of those declared
  };

  /// Throws `Error` for a signature whose dims cannot be found.
  explicit Binder(Signature signature, const Schedule& schedule = {.splits = 1});

  /// Checks count, type, place, rank, shape and overlap. Throws an `Error` that names the argument.
  void bind(Args arguments, const Site& site, Frame& frame) const;
  /// Throws `Error` if the caller's workspace is too small, misaligned or part of an argument.
  void check_workspace(const LaunchOptions& options, const Frame& frame) const;
  void place_workspaces(std::uint64_t base, Frame& frame) const;
  Call call_of(const Frame& frame) const;

  const Signature& signature() const { return signature_; }
  const Schedule& schedule() const { return schedule_; }
  const Tape& tape() const { return tape_; }
  /// Whatever lies in the device's memory, workspaces included.
  const std::vector<Entry>& tensors() const { return tensors_; }

  /// Throws an `Error` that reads "argument 'A' of matmul `what`".
  [[noreturn]] void refuse(int index, const std::string& what, const std::string& help = {},
                           const std::vector<std::string>& notes = {}) const;

 private:
  void load_scalar(const Entry& entry, const Arg& given, std::int64_t* slots) const;
  void load_tensor(const Entry& entry, const Arg& given, const Site& site, std::int64_t* slots) const;
  void check_shapes(Args arguments, const std::int64_t* slots) const;
  [[noreturn]] void refuse_shape(const Entry& entry, int axis, const TensorView& view, const std::int64_t* slots) const;
  void plan_split(Frame& frame) const;
  void lay_out_workspaces(Frame& frame) const;

  Signature signature_;
  Schedule schedule_;
  Tape tape_;
  std::vector<Entry> passed_, tensors_;
  std::vector<Entry> workspaces_;              // the zeroed ones first
  std::vector<std::pair<int, int>> disjoint_;  // the places in `passed_` of a written tensor and of another
  std::vector<int> grid_;
  int narrow_ = 0, blocks_ = 0, trips_ = 0;
};

}  // namespace kiln::runtime
