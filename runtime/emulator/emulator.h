// The emulator: runs a program's printed CUDA source on the CPU, and checks what it does. See docs/emulator.md.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/launch/call.h"
#include "runtime/launch/program.h"

namespace kiln::runtime {

/// The emulated device holds one block on each multiprocessor. There are few, so that persistent loops wrap.
constexpr int emulator_sm_count = 4;

/// When asynchronous operations take effect, and in which order warps take their turns.
enum class Completion : std::uint8_t {
  early,   // as soon as they are issued
  late,    // only when something waits for them
  random,  // anywhere between, by `EmulatorOptions::seed`
};

struct EmulatorOptions {
  Completion completion = Completion::random;
  std::uint64_t seed = 0;
  /// A block that spends this much processor time without storing to global memory is reported as an endless loop.
  double stall_seconds = 30;
  /// Takes what the kernel prints. Unset, it goes to standard output.
  std::function<void(std::string_view)> print;
};

/// A program built for the host. Several threads may launch it at once.
class EmulatedKernel {
 public:
  /// Builds `program.source` with the host's C++ compiler. Throws `Error` if there is none, or if it fails.
  explicit EmulatedKernel(const Program& program);
  ~EmulatedKernel();

  /// Runs `blocks` blocks to their end. `parameters` points at each parameter's value, as for `cuLaunchKernel`; a
  /// tensor map is a `PlainTensorMap` at the start of 128 bytes. `call` gives the bounds of each tensor, workspace and
  /// table. Throws `Error`, with the author's lines, for the first finding.
  void launch(std::span<void* const> parameters, std::int64_t blocks, const Call& call,
              const EmulatorOptions& options = {}) const;

 private:
  struct Module;
  std::unique_ptr<const Module> module_;
};

}  // namespace kiln::runtime
