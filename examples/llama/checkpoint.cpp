#include "checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <set>

#include "require.h"

namespace llama {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// Runs `read` on the open file, and names that in any error.
template <class Read>
auto reading(const fs::path& file, Read read) try {
  require(fs::is_regular_file(file), "there is no such file");
  std::ifstream stream(file, std::ios::binary);
  require(stream.good(), "it cannot be read");
  return read(stream);
} catch (const std::exception& error) {
  throw std::runtime_error(fmt::format("{}: {}", file.string(), error.what()));
}

Json field(const Json& object, const char* name, const Json& otherwise = {}) {
  return object.contains(name) && !object[name].is_null() ? object[name] : otherwise;
}

double positive(const Json& object, const char* name, const Json& otherwise = {}) {
  const Json value = field(object, name, otherwise);
  require(value.is_number() && value > 0, "'{}' must be a positive number, but is {}", name, value.dump());
  return value;
}

int size(const Json& object, const char* name, const Json& otherwise = {}) {
  const double value = positive(object, name, otherwise);
  require(value == std::floor(value) && value <= 1 << 20, "'{}' must be a whole number up to 2^20", name);
  return static_cast<int>(value);
}

void only(const Json& object, const char* name, const Json& supported) {
  const Json value = field(object, name, supported);
  require(value == supported, "'{}' is {}, but only {} is supported", name, value.dump(), supported.dump());
}

std::vector<float> frequencies_of(const Json& config, int head_size) {
  const Json rope = field(config, "rope_scaling", field(config, "rope_parameters", Json::object()));
  const Json type = field(rope, "rope_type", field(rope, "type", "default"));
  require(rope.is_object() && (type == "default" || type == "linear" || type == "llama3"),
          "the rope {} is not supported: its type must be default, linear or llama3", rope.dump());
  for (const Json* holder : {&config, &rope}) only(*holder, "partial_rotary_factor", 1);
  const double theta = positive(rope, "rope_theta", field(config, "rope_theta", 10000));
  std::vector<float> frequencies;
  for (int i = 0; i < head_size; i += 2) {
    const double plain = std::pow(theta, -1.0 * i / head_size);
    double kept = type == "default" ? 1 : 0;  // Llama 3 slows only the pairs that turn seldom in its first context
    if (type == "llama3") {
      const double low = positive(rope, "low_freq_factor"), high = positive(rope, "high_freq_factor");
      require(low < high, "'low_freq_factor' must be less than 'high_freq_factor'");
      const double turns = positive(rope, "original_max_position_embeddings") * plain / (2 * std::numbers::pi);
      kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    }
    frequencies.push_back(
        static_cast<float>(kept == 1 ? plain : plain * (kept + (1 - kept) / positive(rope, "factor"))));
  }
  return frequencies;
}

std::uint16_t narrowed(float value, bool to_f16) {
  if (to_f16) return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace

Config Config::read(const fs::path& folder) {
  return reading(folder / "config.json", [](std::istream& stream) {
    const Json json = Json::parse(stream);
    require(json.contains("model_type"), "it has no 'model_type'");
    only(json, "model_type", "llama");
    only(json, "hidden_act", "silu");
    for (const char* name : {"attention_bias", "mlp_bias"}) only(json, name, false);
    require(field(json, "quantization_config").is_null(), "quantized models are not supported");
    Config config = {.layers = size(json, "num_hidden_layers"),
                     .hidden = size(json, "hidden_size"),
                     .inner = size(json, "intermediate_size"),
                     .heads = size(json, "num_attention_heads"),
                     .kv_heads = size(json, "num_key_value_heads", config.heads),
                     .head_size = size(json, "head_dim", config.hidden / config.heads),
                     .vocabulary = size(json, "vocab_size"),
                     .epsilon = static_cast<float>(positive(json, "rms_norm_eps", 1e-6)),
                     .tied = field(json, "tie_word_embeddings", false),
                     .is_f16 = field(json, "dtype", field(json, "torch_dtype")) == "float16"};
    require(config.heads % config.kv_heads == 0, "'num_key_value_heads' must divide 'num_attention_heads'");
    require(config.head_size % 2 == 0 && config.head_size <= 512, "'head_dim' must be even, and at most 512");
    config.frequencies = frequencies_of(json, config.head_size);
    return config;
  });
}

Checkpoint::Checkpoint(const fs::path& folder) {
  const fs::path index = folder / "model.safetensors.index.json";
  std::set<std::string> files;
  if (fs::exists(folder / "model.safetensors") || !fs::exists(index)) {
    files.insert("model.safetensors");
  } else {
    reading(index, [&](std::istream& stream) {
      const Json json = Json::parse(stream);
      for (const Json& file : json.at("weight_map")) files.insert(file.get<std::string>());
    });
  }
  for (const std::string& file : files) add(folder / file);
}

// A file holds the size of its header, that header in JSON, and the tensors' bytes.
void Checkpoint::add(const fs::path& file) {
  reading(file, [&](std::istream& stream) {
    const std::uint64_t bytes = fs::file_size(file);
    std::uint64_t length = 0;
    stream.read(reinterpret_cast<char*>(&length), sizeof length);
    require(stream && length <= std::min<std::uint64_t>(bytes - sizeof length, 100 << 20),
            "it is truncated, or no safetensors file");
    std::string text(length, ' ');
    stream.read(text.data(), std::ssize(text));
    const std::uint64_t start = sizeof length + length;
    const Json header = Json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      require(!name.ends_with(".bias"), "it holds '{}', but biases are not supported", name);
      const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
      require(begin <= end && end <= bytes - start, "it is truncated or damaged: '{}' lies outside it", name);
      entries_[name] = {file, entry.at("dtype"), entry.at("shape"), start + begin, start + end};
    }
  });
}

std::vector<std::uint16_t> Checkpoint::read(const std::string& name, const std::vector<std::int64_t>& shape,
                                            bool as_f16) const {
  require(entries_.contains(name), "the checkpoint has no tensor '{}'", name);
  const Entry& entry = entries_.at(name);
  return reading(entry.file, [&](std::istream& stream) {
    const bool is_f32 = entry.type == "F32", is_f16 = entry.type == "F16";
    require(is_f32 || is_f16 || entry.type == "BF16", "'{}' is of type {}, not BF16, F16 or F32", name, entry.type);
    require(entry.shape == shape, "'{}' has the shape {}, but config.json implies {}", name, entry.shape, shape);
    std::size_t count = 1;
    for (const std::int64_t extent : shape) count *= extent;
    require(entry.end - entry.begin == count * (is_f32 ? 4 : 2), "the bytes of '{}' do not match its shape", name);

    std::vector<std::uint16_t> words((entry.end - entry.begin) / 2);
    stream.seekg(static_cast<std::streamoff>(entry.begin))
        .read(reinterpret_cast<char*>(words.data()), 2 * std::ssize(words));
    require(stream.good(), "'{}' cannot be read", name);
    if (!is_f32 && is_f16 == as_f16) return words;
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t bits =
          is_f32 ? std::uint32_t{words[2 * i + 1]} << 16 | words[2 * i] : std::uint32_t{words[i]} << 16;
      words[i] = narrowed(is_f16 ? std::bit_cast<_Float16>(words[i]) : std::bit_cast<float>(bits), as_f16);
    }
    words.resize(count);
    return words;
  });
}

}  // namespace llama
