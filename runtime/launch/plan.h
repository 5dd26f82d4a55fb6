// Turns a checked call into the parameters of one compiled variant, without allocating.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/launch/binder.h"
#include "runtime/launch/program.h"

namespace kiln::runtime {

/// A tensor map as a kernel takes it.
struct alignas(128) EncodedMap {
  std::array<std::byte, 128> bytes;
};

/// What differs between a GPU and the emulator in making parameters.
class MapEncoder {
 public:
  /// The address of 256 aligned bytes of zeros, which stand in for an empty tensor.
  virtual std::uint64_t zeros() = 0;
  /// For a `Parameter::Kind::last_words`.
  virtual std::uint64_t last_words() { return 0; }
  virtual void encode(const PlainTensorMap& plain, EncodedMap& encoded) = 0;

 protected:
  ~MapEncoder() = default;
};

/// The values of a launch's parameters. They point into this, the frame and the caller's tables.
struct Parameters {
  SmallBuffer<EncodedMap, 32> storage;
  SmallBuffer<void*, 64> pointers;
  std::uint64_t last_words = 0;
};

class Plan {
 public:
  /// Both must outlive the plan.
  Plan(const Binder& binder, const Program& program);

  /// Fills the frame's remaining slots. Throws `Error` for sizes that the code cannot take.
  void evaluate(Frame& frame) const;
  /// How many to start, if `resident` fit at once.
  std::int64_t blocks(const Frame& frame, std::int64_t resident) const;
  /// Needs the frame evaluated and its workspaces placed.
  std::span<void*> marshal(Frame& frame, MapEncoder& encoder, Parameters& parameters) const;

  const Binder& binder() const { return binder_; }
  const Program& program() const { return program_; }

 private:
  /// The slots of a tensor map's expressions.
  struct MapSlots {
    std::vector<int> extents, strides;
  };

  PlainTensorMap plain_map(int index, const Frame& frame, MapEncoder& encoder) const;

  const Binder& binder_;
  const Program& program_;
  Tape tape_;  // which continues the binder's
  int blocks_;
  std::vector<int> parameters_;  // the slot that holds each, or the address of a table
  std::vector<MapSlots> maps_;
  std::size_t storage_ = 0;
};

/// Before padding.
std::size_t table_bytes(const Argument& table);

}  // namespace kiln::runtime
