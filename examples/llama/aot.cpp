// The launches, from the libraries that build_ahead.py writes for one shape of model. They need only the CUDA driver.
#include <tuple>

#include "exported.h"
#include "launches.h"
#include "require.h"

// Calls NAME_launch, whose last parameters are always the same.
#define LAUNCH(NAME, ...) \
  check(#NAME, NAME##_launch(__VA_ARGS__, workspace_, workspace_bytes, machine.stream()), NAME##_error_text)

namespace llama {
namespace {

constexpr const std::int64_t* dense = nullptr;  // strides

void check(const char* name, int status, const char* (*text)(int)) {
  require(status == 0, "{}: {}", name, text(status));
}

}  // namespace

Launches::Launches(Config model) : config(std::move(model)), machine(/*is_gpu=*/true) {
  const Config& built = exported::config;
  const auto key = [](const Config& c) {
    return std::tie(c.hidden, c.inner, c.heads, c.kv_heads, c.head_size, c.vocabulary, c.epsilon, c.is_f16);
  };
  require(key(config) == key(built), "this program was built for a model of other sizes or another type");
}

std::pair<int, int> Launches::cache_for(int sequences, int length) {
  require(sequences <= exported::batch && length <= exported::width * page_size,
          "this program was built for up to {} sequences of {} tokens", exported::batch, exported::width * page_size);
  return {exported::width, exported::batch * exported::width};
}

void Launches::embed(const Step& s, const float* frequencies, const Half* table, float* x) const {
  LAUNCH(embed, s.sequences, s.width, s.rows, config.vocabulary, config.hidden, s.tokens, dense, s.lengths, dense,
         s.pages, dense, frequencies, dense, table, dense, x, dense, s.slots, dense, s.turns, dense);
}

void Launches::normalize(int rows, const float* x, const Half* weight, Half* out) const {
  LAUNCH(normalize, rows, x, weight, out);
}

void Launches::multiply(Product product, int rows, const Half* x, const Half* weights, void* out) const {
  switch (product) {
    case Product::qkv: return LAUNCH(qkv, rows, x, weights, out);
    case Product::attended: return LAUNCH(attended, rows, x, weights, out);
    case Product::gate_up: return LAUNCH(gate_up, rows, x, weights, out);
    case Product::down: return LAUNCH(down, rows, x, weights, out);
    case Product::logits: return LAUNCH(logits, rows, x, weights, out);
  }
}

void Launches::rotate(const Step& s, const Half* qkv, Half* q, Cache cache) const {
  LAUNCH(rotate, s.rows, config.heads, config.kv_heads, std::int64_t{s.cache_pages} * page_size, s.slots, dense,
         s.turns, dense, qkv, dense, q, dense, cache.keys, dense, cache.values, dense);
}

void Launches::attend(const Step& s, const Half* q, Cache cache, Half* out) const {
  if (s.starts == nullptr) return LAUNCH(decode, s.rows, q, cache.keys, cache.values, s.pages, s.lengths, out);
  LAUNCH(prefill, s.rows, q, cache.keys, cache.values, s.pages, s.lengths, s.starts, out);
}

void Launches::choose(const Step& s, const float* logits, std::uint64_t* tally) const {
  LAUNCH(choose, s.sequences, std::int64_t{s.width} * page_size, config.vocabulary, logits, dense, tally, dense,
         s.tokens, dense, s.lengths, dense);
}

}  // namespace llama
