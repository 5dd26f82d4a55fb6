// Products with 4-bit weights that were packed beforehand. docs/operators/packed.md has the formats.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::ops {

/// What the bytes of packed weights hold. They are the same for every target.
struct PackedFormat {
  static constexpr int version = 1;

  std::int64_t k = 0, n = 0;
  int group = 128;  // of K, for one scale
  DType codes = u4, scales = f16;
  bool has_zeros = false, reordered = false;

  /// Such as "v1:u4:4096x14336:g128:f16:zeros". Store it with the bytes.
  std::string str() const;
  /// Throws `Error` for other text, and for a later version.
  static PackedFormat parse(std::string_view text);
  static PackedFormat of_file(const std::filesystem::path& file);
  std::int64_t bytes() const;
  bool operator==(const PackedFormat&) const = default;
};

/// A (K, N) matrix. Copies share its memory.
class PackedWeights {
 public:
  /// Views `u8` (`format.bytes()`), contiguous and aligned to 16 bytes, that somebody else owns. Throws `Error`.
  PackedWeights(const PackedFormat& format, const TensorView& bytes);
  /// Allocates on `device`.
  PackedWeights(const PackedFormat& format, const Device& device);

  const PackedFormat& format() const { return format_; }
  const TensorView& bytes() const { return bytes_; }

  /// Waits for the work on `stream`, and replaces the file once it is whole.
  void save(const std::filesystem::path& file, Stream stream = nullptr) const;
  /// Throws `Error` for a file that is damaged, or of a later version.
  static PackedWeights load(const std::filesystem::path& file, const Device& device);
  /// The same into these bytes, from a file of this format. It waits, as `save` does.
  void fill_from(const std::filesystem::path& file, Stream stream = nullptr) const;

 private:
  PackedFormat format_;
  std::optional<Array> owned_;
  TensorView bytes_;
};

enum class WeightLayout : std::uint8_t {
  plain,  // codes `u4` or `e2m1` (K, N); zeros `u8` (K / group, N)
  gptq,   // codes `i32` (K / 8, N); zeros `i32` (K / group, N / 8), each one less than it means
  awq,    // codes `i32` (K, N / 8) and zeros `i32` (K / group, N / 8), for the columns 0, 2, 4, 6, 1, 3, 5, 7
};

struct PackOptions {
  /// How many of K share a scale. By default the shapes say.
  std::optional<int> group;
  WeightLayout layout = WeightLayout::plain;
  /// `i32` (K): the group of each row. The call then waits, to read it.
  std::optional<TensorView> g_idx;
  CallOptions call;
};

/// `w[k, n] = (codes[k, n] - zeros[k / group, n]) * scales[k / group, n]`. With `u4` codes the scales are `f16` or
/// `bf16`, a group is a multiple of 32, and absent zeros are 8. `e2m1` codes have no zeros, and scales of `e8m0` for 32
/// or 16, or of `e4m3` for 16.
PackedWeights pack_weights(const TensorView& codes, const TensorView& scales,
                           const std::optional<TensorView>& zeros = {}, const PackOptions& options = {});

/// The same in two steps, into the caller's memory. The first only checks.
PackedFormat packed_format(const TensorView& codes, const TensorView& scales,
                           const std::optional<TensorView>& zeros = {}, const PackOptions& options = {});
void pack_weights_into(const TensorView& codes, const TensorView& scales, const std::optional<TensorView>& zeros,
                       const TensorView& out, const PackOptions& options = {});

/// As in `DenseGemmOptions`, but `alpha` may be a tensor.
struct PackedGemmOptions {
  Factor alpha = 1.0;
  std::optional<TensorView> bias;
  Hook epilogue;
  bool interleaved = false;
  CallOptions call;
};

/// `out = alpha * a w + bias`, for `a` (M, K) of `f16` or `bf16`, and `out` (M, N) of that type or `f32`.
void packed_gemm(const TensorView& a, const PackedWeights& weights, const TensorView& out,
                 const PackedGemmOptions& options = {});

}  // namespace kiln::ops
