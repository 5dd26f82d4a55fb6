#include "model.h"

#include <algorithm>
#include <numeric>

#include "require.h"

namespace llama {

Weights::Weights(Launches& launches, const Source& source) {
  const Config& c = launches.config;
  Machine& machine = launches.machine;
  // Tensors one after the other, so that one product does the work of several.
  using Part = std::pair<std::string, std::vector<std::int64_t>>;
  const auto load = [&](const std::string& prefix, const std::vector<Part>& parts) {
    std::vector<Half> all;
    for (const auto& [name, shape] : parts) {
      std::vector<Half> part = source(prefix + name + ".weight", shape);
      all.empty() ? all.swap(part) : void(all.insert(all.end(), part.begin(), part.end()));
    }
    Half* data = machine.allocate<Half>(all.size());
    machine.copy(data, all.data(), all.size() * sizeof(Half));
    return data;
  };
  const int e = c.hidden, q = c.heads * c.head_size, kv = c.kv_heads * c.head_size;
  embedding = load("model.", {{"embed_tokens", {c.vocabulary, e}}});
  norm = load("model.", {{"norm", {e}}});
  logits = c.tied ? embedding : load("", {{"lm_head", {c.vocabulary, e}}});
  for (int i = 0; i < c.layers; ++i) {
    const std::string layer = "model.layers." + std::to_string(i) + ".";
    layers.push_back({load(layer, {{"input_layernorm", {e}}}),
                      load(layer + "self_attn.", {{"q_proj", {q, e}}, {"k_proj", {kv, e}}, {"v_proj", {kv, e}}}),
                      load(layer + "self_attn.", {{"o_proj", {e, q}}}),
                      load(layer, {{"post_attention_layernorm", {e}}}),
                      load(layer + "mlp.", {{"gate_proj", {c.inner, e}}, {"up_proj", {c.inner, e}}}),
                      load(layer + "mlp.", {{"down_proj", {e, c.inner}}})});
  }
  frequencies = machine.allocate<float>(c.frequencies.size());
  machine.copy(frequencies, c.frequencies.data(), c.frequencies.size() * sizeof(float));
}

Batch::Batch(Launches& launches, const Weights& weights, std::vector<Tokens> prompts, int count)
    : launches_(launches), weights_(weights), prompts_(std::move(prompts)), count_(count) {
  const Config& c = launches.config;
  Machine& machine = launches.machine;
  const std::size_t sequences = prompts_.size(), longest = std::ranges::max(prompts_, {}, &Tokens::size).size();
  require(sequences * (longest + count) <= 1 << 30, "a batch may have at most 2^30 tokens");
  const auto [width, cache_pages] = Launches::cache_for(static_cast<int>(sequences), static_cast<int>(longest) + count);
  const std::size_t slots = std::size_t{page_size} * cache_pages;
  all_ = {.sequences = static_cast<int>(sequences),
          .rows = static_cast<int>(sequences),
          .width = width,
          .cache_pages = cache_pages,
          .tokens = machine.allocate<int>(slots),
          .lengths = machine.allocate<int>(sequences),
          .pages = machine.allocate<int>(cache_pages)};
  // An engine would hand pages out as sequences grow.
  std::vector<int> pages(all_.cache_pages);
  std::iota(pages.begin(), pages.end(), 0);
  machine.copy(all_.pages, pages.data(), pages.size() * sizeof(int));
  const std::size_t cached = slots * c.kv_heads * c.head_size;
  for (int i = 0; i < c.layers; ++i)
    caches_.push_back({machine.allocate<Half>(cached), machine.allocate<Half>(cached)});

  const std::size_t rows = std::max(sequences, std::min<std::size_t>(longest, most_rows));
  all_.slots = machine.allocate<int>(rows);
  all_.turns = machine.allocate<float>(rows * c.head_size);
  starts_ = machine.allocate<int>(2);
  x_ = machine.allocate<float>(rows * c.hidden);
  normed_ = machine.allocate<Half>(rows * c.hidden);
  qkv_ = machine.allocate<Half>(rows * c.qkv());
  q_ = machine.allocate<Half>(rows * c.heads * c.head_size);
  attended_ = machine.allocate<Half>(rows * c.heads * c.head_size);
  gated_ = machine.allocate<Half>(rows * c.inner);
  logits_ = machine.allocate<float>(sequences * c.vocabulary);
  tally_ = machine.allocate<std::uint64_t>(sequences * 2);
}

void Batch::run_layers(const Step& step) {
  launches_.embed(step, weights_.frequencies, weights_.embedding, x_);
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    const Weights::Layer& layer = weights_.layers[i];
    launches_.normalize(step.rows, x_, layer.attention_norm, normed_);
    launches_.multiply(Product::qkv, step.rows, normed_, layer.qkv, qkv_);
    launches_.rotate(step, qkv_, q_, caches_[i]);
    launches_.attend(step, q_, caches_[i], attended_);
    launches_.multiply(Product::attended, step.rows, attended_, layer.attended, x_);
    launches_.normalize(step.rows, x_, layer.mlp_norm, normed_);
    launches_.multiply(Product::gate_up, step.rows, normed_, layer.gate_up, gated_);
    launches_.multiply(Product::down, step.rows, gated_, layer.down, x_);
  }
}

void Batch::append_token(const Step& step) {
  const std::ptrdiff_t skipped = step.rows - step.sequences;  // a prefill needs its last row only
  launches_.normalize(step.sequences, x_ + skipped * launches_.config.hidden, weights_.norm, normed_);
  launches_.multiply(Product::logits, step.sequences, normed_, weights_.logits, logits_);
  launches_.choose(step, logits_, tally_);
}

void Batch::prefill() {
  const Machine& machine = launches_.machine;
  Step step = all_;
  step.sequences = 1;
  step.starts = starts_;
  std::vector<int> lengths;  // until the end, each prompt borrows the first one's place on the device
  for (const Tokens& prompt : prompts_) {
    machine.copy(step.tokens, prompt.data(), prompt.size() * sizeof(int));
    for (int length = 0; length < std::ssize(prompt);) {
      step.rows = std::min(static_cast<int>(prompt.size()) - length, most_rows);
      length += step.rows;
      machine.copy(step.lengths, &length, sizeof length);
      machine.copy(starts_ + 1, &step.rows, sizeof step.rows);
      run_layers(step);
    }
    append_token(step);
    step.tokens += std::ptrdiff_t{step.width} * page_size;
    step.pages += step.width;
    lengths.push_back(static_cast<int>(prompt.size()) + 1);
  }
  machine.copy(all_.lengths, lengths.data(), lengths.size() * sizeof(int));
}

void Batch::decode() {
  run_layers(all_);
  append_token(all_);
}

Tokens Batch::generated(int sequence) const {
  Tokens tokens(count_);
  const int* row = all_.tokens + std::ptrdiff_t{sequence} * all_.width * page_size;
  launches_.machine.copy(tokens.data(), row + prompts_[sequence].size(), tokens.size() * sizeof(int));
  return tokens;
}

}  // namespace llama
