// The launches that a step is made of. jit.cpp compiles them as they are needed, and aot.cpp calls libraries that were
// built beforehand. A program is linked with one of the two.
#pragma once

#include <cstdint>
#include <utility>

#include "checkpoint.h"
#include "machine.h"

namespace llama {

using Half = std::uint16_t;  // the bits of an f16 or a bf16
constexpr int page_size = 64, most_rows = 2048;
constexpr std::size_t workspace_bytes = 128 << 20;

/// The sequences of one step, on the device.
struct Step {
  int sequences, rows;     // each sequence has rows / sequences of the step's tokens
  int width, cache_pages;  // the pages of a sequence, and of all
  int* tokens;             // (sequences, width * page_size)
  int* lengths;            // (sequences), with the step's tokens
  int* pages;              // (sequences, width)
  int* slots;              // (rows): each token's place in the cache
  float* turns;            // (rows, 2, head_size / 2): the cosines and sines of its position
  int* starts;             // for a prefill, which takes one sequence: 0 and `rows`
};

struct Cache {
  Half *keys, *values;  // (cache_pages, page_size, kv_heads, head_size)
};

/// `attended` and `down` add to the residual stream, and `gate_up` ends in SwiGLU.
enum class Product : std::uint8_t { qkv, attended, gate_up, down, logits };

class Launches {
 public:
  explicit Launches(Config model);
  /// The width and the pages of a cache that holds so many sequences of that length.
  static std::pair<int, int> cache_for(int sequences, int length);

  void embed(const Step& step, const float* frequencies, const Half* table, float* x) const;
  void normalize(int rows, const float* x, const Half* weight, Half* out) const;
  void multiply(Product product, int rows, const Half* x, const Half* weights, void* out) const;
  void rotate(const Step& step, const Half* qkv, Half* q, Cache cache) const;
  void attend(const Step& step, const Half* q, Cache cache, Half* out) const;
  void choose(const Step& step, const float* logits, std::uint64_t* tally) const;

  const Config config;
  Machine machine;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
  void* workspace_ = machine.allocate<char>(workspace_bytes);
};

}  // namespace llama
