// Reads a Hugging Face folder: config.json, and the tensors of one or more .safetensors files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace llama {

struct Config {
  int layers, hidden, inner, heads, kv_heads, head_size, vocabulary;
  float epsilon;
  bool tied;                       // the embedding is the last product's weight too
  bool is_f16;                     // the type of weights and activations, which is otherwise bf16
  std::vector<float> frequencies;  // of the rotation of each pair of a head's features, in radians for each position

  static Config read(const std::filesystem::path& folder);
  int qkv() const { return (heads + 2 * kv_heads) * head_size; }
};

class Checkpoint {
 public:
  /// Reads the headers, and checks them against the files' sizes.
  explicit Checkpoint(const std::filesystem::path& folder);
  /// The bits of a tensor that must have `shape`, rounded to f16 or bf16 if it is stored as another type.
  std::vector<std::uint16_t> read(const std::string& name, const std::vector<std::int64_t>& shape, bool as_f16) const;

 private:
  struct Entry {
    std::filesystem::path file;
    std::string type;
    std::vector<std::int64_t> shape;
    std::uint64_t begin, end;  // in the file
  };
  void add(const std::filesystem::path& file);

  std::map<std::string, Entry> entries_;
};

}  // namespace llama
