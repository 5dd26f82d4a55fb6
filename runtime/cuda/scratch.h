// Scratch memory in the order of a stream.
//
// Outside a capture it comes from a CUDA memory pool of Kiln's own. Inside one, allocation nodes would slow each replay
// and forbid cloning the graph, so the graph is instead made the owner of an ordinary allocation, which all captured
// launches on one stream share. When the graph and its executables are gone, later captures reuse it.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/cuda/driver.h"
#include "runtime/support/fork_gate.h"

namespace kiln::runtime::cuda {

struct Gpu;

class ScratchPool {
 public:
  explicit ScratchPool(const Gpu& gpu) : gpu_(gpu) {}

 private:
  friend class Scratch;

  struct GraphBlock {
    Address address = 0;
    std::size_t bytes = 0;
    std::atomic<bool> in_graph = false, lent = false;
    std::uint64_t capture = 0;
    Stream stream = nullptr;
    std::thread::id thread;  // which tells per-thread default streams apart
  };

  Handle memory_pool();
  GraphBlock& lend_to_graph(std::size_t bytes, Stream stream, std::uint64_t capture, Handle graph);

  const Gpu& gpu_;
  Mutex mutex_;
  std::atomic<Handle> pool_ = nullptr;
  std::list<GraphBlock> blocks_;
};

/// Memory that work queued on `stream` during this object's life may use. The pool's context must be current.
class Scratch {
 public:
  Scratch(ScratchPool& pool, std::size_t bytes, Stream stream);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  Address address() const { return address_; }
  /// Whether allocating put anything on the stream.
  bool queued() const { return block_ == nullptr; }
  /// Forgets the memory, for when its context is gone.
  void abandon() { address_ = 0; }

 private:
  const Driver& driver_ = driver();
  Stream stream_;
  Address address_ = 0;
  ScratchPool::GraphBlock* block_ = nullptr;
};

}  // namespace kiln::runtime::cuda
