// The format of packed weights, and their parts.
#include <fmt/format.h>

#include <array>
#include <numeric>
#include <regex>

#include "packed/order.h"

namespace kiln::ops {
namespace {

std::int64_t rounded(std::int64_t size, int unit) { return ceil_div(size, unit) * unit; }

// How many of K one stored scale stands for.
int span_of(const PackedFormat& format) { return std::gcd(format.group, block_depth); }

Sizes scale_extents(const PackedFormat& format) {
  return {rounded(format.k, line_depth) / block_depth, rounded(format.n, 16) * (block_depth / span_of(format))};
}

// Where the codes, the scales, the zeros and the rows end.
std::array<std::int64_t, 4> offsets_of(const PackedFormat& format) {
  const std::int64_t scales = scale_extents(format)[0] * scale_extents(format)[1];
  std::array sizes = {rounded(format.k, line_depth) / 2 * format.n, scales * bit_width(format.scales) / 8,
                      format.has_zeros ? scales : 0, format.reordered ? 4 * format.k : 0};
  std::partial_sum(sizes.begin(), sizes.end(), sizes.begin());
  return sizes;
}

bool is_valid(const PackedFormat& format) {
  if (format.k < 0 || format.n < 0 || format.k > longest_side || format.n > longest_side || format.group < 1 ||
      format.k % format.group != 0)
    return false;
  if (format.codes == u4) return format.group % 32 == 0 && (format.scales == f16 || format.scales == bf16);
  return format.codes == e2m1 && !format.has_zeros &&
         (format.scales == e8m0 ? format.group == 16 || format.group == 32
                                : format.scales == e4m3 && format.group == 16);
}

}  // namespace

std::string PackedFormat::str() const {
  return fmt::format("v{}:{}:{}x{}:g{}:{}{}{}", version, dtype_name(codes), k, n, group, dtype_name(scales),
                     has_zeros ? ":zeros" : "", reordered ? ":reordered" : "");
}

PackedFormat PackedFormat::parse(std::string_view text) {
  static const std::regex pattern(
      R"(v(\d{1,9}):(?:(\w{1,4}):(\d{1,9})x(\d{1,9}):g(\d{1,9}):(\w{1,4})(:zeros)?(:reordered)?|.*))");
  constexpr int longest_text = 100;
  const std::string own(text.substr(0, longest_text));
  std::smatch found;
  if (std::regex_match(own, found, pattern) && std::stoi(found[1]) > version) {
    throw Error({},
                fmt::format("these packed weights have version {}, but this Kiln reads only {}", found.str(1), version),
                "upgrade Kiln, or pack them again");
  }
  const PackedFormat format = found.empty() || !found[2].matched ? PackedFormat{.group = 0}
                                                                 : PackedFormat{std::stoi(found[3]),
                                                                                std::stoi(found[4]),
                                                                                std::stoi(found[5]),
                                                                                parse_dtype(found.str(2)).value_or(f64),
                                                                                parse_dtype(found.str(6)).value_or(f64),
                                                                                found[7].matched,
                                                                                found[8].matched};
  if (!is_valid(format) || std::stoi(found[1]) != version)
    throw Error({}, fmt::format("{:?} is no format of packed weights", own));
  return format;
}

std::int64_t PackedFormat::bytes() const {
  if (!is_valid(*this)) throw Error({}, fmt::format("'{}' is no format of packed weights", str()));
  return offsets_of(*this).back();
}

void check_packed_bytes(const Checks& check, std::string_view name, const TensorView& bytes,
                        const PackedFormat& format) {
  check.type(name, bytes, {u8});
  check.shape(name, bytes, {format.bytes()}, "(the format's bytes)");
  if (bytes.size() > 0 && (bytes.stride(0) != 1 || reinterpret_cast<std::uintptr_t>(bytes.data()) % 16 != 0))
    check.refuse(name, "must be contiguous, and start at a multiple of 16 bytes");
}

Settings settings_of(const PackedFormat& format) {
  return {
      {"codes", format.codes}, {"scale", format.scales}, {"span", span_of(format)}, {"has_zeros", format.has_zeros}};
}

PackedWeights::PackedWeights(const PackedFormat& format, const TensorView& bytes) : format_(format), bytes_(bytes) {
  check_packed_bytes(Checks("packed_gemm"), "weights", bytes, format);
}

PackedWeights::PackedWeights(const PackedFormat& format, const Device& device)
    : format_(format), owned_(device.array(u8, {format.bytes()})), bytes_(*owned_) {}

PackedParts::PackedParts(const PackedWeights& weights) {
  const PackedFormat& format = weights.format();
  const std::array<std::int64_t, 4> ends = offsets_of(format);
  const auto part = [&](int number, DType type, const Sizes& extents) {
    const std::int64_t begin = number > 0 ? ends.at(number - 1) : 0;
    return weights.bytes()
        .restrided({ends.at(number) - begin}, {1}, begin)
        .reinterpreted(type)
        .restrided(extents, TensorView(weights.bytes().data(), type, extents).strides());
  };
  codes = part(0, u32, {ceil_div(format.k, line_depth), format.n, line_words});
  scales = part(1, format.scales, scale_extents(format));
  if (format.has_zeros) zeros = part(2, u8, scale_extents(format));
  if (format.reordered) rows = part(3, i32, {format.k});
}

}  // namespace kiln::ops
