// What tests can see of the mock driver. Its memory is the host's, and its kernels do nothing.
//
// It has three GPUs of 6 SMs: sm_90, sm_86 and sm_120. Two blocks fit on an SM, and five clusters on a GPU. It refuses
// what the real driver refuses: a call without a context, code or a function of another GPU or context, an illegal
// tensor map, too much shared memory, and an unsafe call during a capture.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

namespace mock {

/// What the mock puts in a tensor map's 128 bytes.
struct Map {
  void* base;
  std::array<std::uint64_t, 5> extents;
  std::array<std::uint64_t, 4> strides;
  std::array<std::uint32_t, 5> box;
  int type, rank, swizzle;
};

struct Launch {
  const std::string& image;  // all of a PTX text, or the first bytes of a cubin
  int gpu;
  unsigned blocks, threads, shared_bytes;
  CUstream stream;
  bool dependent;
  void** parameters;
};

struct State {
  std::function<void(const Launch&)> on_launch;
  std::atomic<int> launches = 0, modules = 0, maps = 0, waits = 0;
  std::atomic<int> allocations = 0, stream_allocations = 0;  // not yet freed
  int version = 13000;
  /// What the next launches return.
  CUresult launch_result = CUDA_SUCCESS;
  /// The time that passes with each launch.
  std::function<float(const Launch&)> milliseconds;
};

State& state();

}  // namespace mock
