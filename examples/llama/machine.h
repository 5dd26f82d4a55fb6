// Memory, a stream and CUDA graphs, straight from the driver. For the emulator, the host stands in.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

struct CUstream_st;

namespace llama {

class Machine {
 public:
  explicit Machine(bool is_gpu);

  bool is_gpu() const { return driver_ != nullptr; }
  CUstream_st* stream() const { return stream_; }

  /// Zeros, which last as long as the machine.
  template <class Element>
  Element* allocate(std::size_t count) {
    return static_cast<Element*>(allocate_bytes(count * sizeof(Element)));
  }
  /// To or from the host, in the stream's order. It waits for the copy.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void wait() const;
  /// A function that queues what `launches` does: as one graph on a GPU, and by calling it on the emulator.
  std::function<void()> record(std::function<void()> launches) const;

 private:
  void* allocate_bytes(std::size_t bytes);
  template <class... Types>
  int try_call(const char* name, Types... arguments) const;
  template <class... Types>
  void call(const char* name, Types... arguments) const;

  void* driver_ = nullptr;
  CUstream_st* stream_ = nullptr;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace llama
