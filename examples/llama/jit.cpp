// The launches, compiled just in time for the GPU or the emulator.
#include <fmt/format.h>
#include <kiln/kiln.h>
#include <kiln/ops.h>

#include "launches.h"

using namespace kiln;

Value swiglu(Value gate, Value up);
Kernel embed(const Params& p);
Kernel rotate(const Params& p);
Kernel choose();

namespace llama {

struct Launches::Compiled {
  Device device;
  DType type;
  ops::CallOptions call;
  Function embed, rotate, choose;

  TensorView view(auto* data, DType element, const Sizes& extents) const {
    return {data, element, extents, device.memory()};
  }
  TensorView view(auto* data, const Sizes& extents) const { return view(data, type, extents); }
  TensorView tokens(const Step& s) const {
    return view(s.tokens, i32, {s.sequences, std::int64_t{s.width} * page_size});
  }
  TensorView lengths(const Step& s) const { return view(s.lengths, i32, {s.sequences}); }
  TensorView pages(const Step& s) const { return view(s.pages, i32, {s.sequences, s.width}); }
};

Launches::Launches(Config model) : config(std::move(model)), machine(Device::best().memory() == Memory::gpu) {
  const Device device = Device::best();
  const DType type = config.is_f16 ? f16 : bf16;
  fmt::print("{}\n", device.description());
  compiled_ = std::make_shared<Compiled>(
      Compiled{device,
               type,
               {machine.stream(), workspace_, workspace_bytes, device},
               device.compile(::embed({{"type", type}, {"head_size", config.head_size}, {"page", page_size}})),
               device.compile(::rotate({{"type", type}, {"head_size", config.head_size}})),
               device.compile(::choose())});
}

std::pair<int, int> Launches::cache_for(int sequences, int length) {
  const int width = ceil_div(length, page_size);
  return {width, sequences * width};
}

void Launches::embed(const Step& step, const float* frequencies, const Half* table, float* x) const {
  const Compiled& c = *compiled_;
  c.embed.launch({c.tokens(step), c.lengths(step), c.pages(step), c.view(frequencies, f32, {config.head_size / 2}),
                  c.view(table, {config.vocabulary, config.hidden}), c.view(x, f32, {step.rows, config.hidden}),
                  c.view(step.slots, i32, {step.rows}), c.view(step.turns, f32, {step.rows, 2, config.head_size / 2})},
                 {machine.stream()});
}

void Launches::normalize(int rows, const float* x, const Half* weight, Half* out) const {
  const Compiled& c = *compiled_;
  ops::rms_norm(c.view(x, f32, {rows, config.hidden}), c.view(weight, {config.hidden}),
                c.view(out, {rows, config.hidden}), config.epsilon, {c.call});
}

void Launches::multiply(Product product, int rows, const Half* x, const Half* weights, void* out) const {
  const Compiled& c = *compiled_;
  const auto gemm = [&](int n, int k, DType result, ops::DenseGemmOptions options = {}) {
    options.call = c.call;
    ops::gemm(c.view(x, {rows, k}), c.view(weights, {n, k}).transposed(),
              c.view(out, result, {rows, product == Product::gate_up ? n / 2 : n}), options);
  };
  switch (product) {
    case Product::qkv: return gemm(config.qkv(), config.hidden, c.type);
    case Product::attended: return gemm(config.hidden, config.heads * config.head_size, f32, {.beta = 1});
    case Product::gate_up: return gemm(2 * config.inner, config.hidden, c.type, {.epilogue = swiglu});
    case Product::down: return gemm(config.hidden, config.inner, f32, {.beta = 1});
    case Product::logits: return gemm(config.vocabulary, config.hidden, f32);
  }
}

void Launches::rotate(const Step& step, const Half* qkv, Half* q, Cache cache) const {
  const Compiled& c = *compiled_;
  const int d = config.head_size;
  const Sizes paged = {std::int64_t{step.cache_pages} * page_size, config.kv_heads, d};
  c.rotate.launch({c.view(step.slots, i32, {step.rows}), c.view(step.turns, f32, {step.rows, 2, d / 2}),
                   c.view(qkv, {step.rows, config.qkv() / d, d}), c.view(q, {step.rows, config.heads, d}),
                   c.view(cache.keys, paged), c.view(cache.values, paged)},
                  {machine.stream()});
}

void Launches::attend(const Step& step, const Half* q, Cache cache, Half* out) const {
  const Compiled& c = *compiled_;
  const Sizes queries = {step.rows, config.heads, config.head_size};
  const Sizes paged = {step.cache_pages, page_size, config.kv_heads, config.head_size};
  ops::PagedAttentionOptions options = {.call = c.call};
  if (step.starts != nullptr) options.q_starts = c.view(step.starts, i32, {2});
  ops::paged_attention(c.view(q, queries), c.view(cache.keys, paged), c.view(cache.values, paged), c.view(out, queries),
                       c.pages(step), c.lengths(step), options);
}

void Launches::choose(const Step& step, const float* logits, std::uint64_t* tally) const {
  const Compiled& c = *compiled_;
  c.choose.launch({c.view(logits, f32, {step.sequences, config.vocabulary}), c.view(tally, u64, {step.sequences, 2}),
                   c.tokens(step), c.lengths(step)},
                  {machine.stream()});
}

}  // namespace llama
