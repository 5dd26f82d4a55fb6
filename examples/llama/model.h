// A Llama's weights on the device, and a batch of sequences that it continues.
#pragma once

#include "launches.h"

namespace llama {

using Tokens = std::vector<int>;
/// The elements of the tensor with that name and shape.
using Source = std::function<std::vector<Half>(const std::string& name, const std::vector<std::int64_t>& shape)>;

struct Weights {
  struct Layer {
    Half *attention_norm, *qkv, *attended, *mlp_norm, *gate_up, *down;
  };
  Weights(Launches& launches, const Source& source);

  std::vector<Layer> layers;
  Half *embedding, *norm, *logits;
  float* frequencies;
};

class Batch {
 public:
  /// With room for `count` more tokens in each sequence.
  Batch(Launches& launches, const Weights& weights, std::vector<Tokens> prompts, int count);

  /// Starts afresh, and appends the first token to each prompt.
  void prefill();
  /// Queues the launches that append one more. They need nothing from the host.
  void decode();
  /// Waits for the `count` new tokens of a sequence.
  Tokens generated(int sequence) const;

 private:
  void run_layers(const Step& step);
  void append_token(const Step& step);

  Launches& launches_;
  const Weights& weights_;
  std::vector<Tokens> prompts_;
  int count_;
  Step all_{};
  std::vector<Cache> caches_;
  int* starts_;
  float *x_, *logits_;  // the residual stream stays in f32
  Half *normed_, *qkv_, *q_, *attended_, *gated_;
  std::uint64_t* tally_;
};

}  // namespace llama
