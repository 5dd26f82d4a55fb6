#include "runtime/emulator/matrix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

namespace kiln::runtime::emulator {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_number(std::string_view& text, std::string_view prefix, int& value) {
  if (!take(text, prefix)) return false;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), value).ptr - text.data());
  return value > 0;
}

struct TypeName {
  std::string_view name;
  DType type;
};

constexpr std::array<TypeName, 3> sum_types = {{{".f32", f32}, {".s32", i32}, {".f64", f64}}};
constexpr std::array<TypeName, 10> operand_types = {{{".f16", f16},
                                                     {".bf16", bf16},
                                                     {".tf32", f32},
                                                     {".f64", f64},
                                                     {".s8", i8},
                                                     {".u8", u8},
                                                     {".s4", i4},
                                                     {".u4", u4},
                                                     {".e4m3", e4m3},
                                                     {".e5m2", e5m2}}};

template <std::size_t count>
bool take_type(std::string_view& text, const std::array<TypeName, count>& names, DType& type) {
  for (const TypeName& row : names) {
    if (!take(text, row.name)) continue;
    type = row.type;
    return true;
  }
  return false;
}

bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }

bool types_fit(const MatrixInstruction& x) {
  if (is_integer(x.a)) return is_integer(x.b) && bit_width(x.a) == bit_width(x.b) && x.d == i32;
  return !x.saturates && (x.a == x.b || (is_fp8(x.a) && is_fp8(x.b))) && x.d == (x.a == f64 ? f64 : f32);
}

// The oldest architecture that has the shape, or 0.
int first_version(const MatrixInstruction& x) {
  const int width = bit_width(x.a), bytes = x.a_columns() * width / 8;  // of a row of A
  if (x.sparse && (x.a == f64 || x.k % 2 != 0)) return 0;
  if (x.warpgroup) {
    const int step = is_integer(x.a) && x.n > 32 ? 16 : 8;
    return x.m == 64 && bytes == 32 && x.n % step == 0 && x.n <= 256 && width >= 8 && width <= 32 ? 90 : 0;
  }
  if (x.n != 8 || x.a_columns() * width % 8 != 0) return 0;
  if (x.m == 8 && !x.sparse) return x.a == f64 && x.k == 4 ? 80 : is_integer(x.a) && bytes == 16 ? 75 : 0;
  if (x.m != 16) return 0;
  if (x.a == f64) return x.k == 4 || x.k == 8 || x.k == 16 ? 90 : 0;
  if (bytes != 16 && bytes != 32) return 0;
  if (is_fp8(x.a)) return x.sparse && bytes == 16 ? 0 : 89;
  return x.a == f16 && bytes == 16 && !x.sparse ? 75 : 80;
}

template <class T>
T load(const void* from, int index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(from) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(void* to, int index, T value) {
  std::memcpy(static_cast<char*>(to) + index * sizeof(T), &value, sizeof(T));
}

double load_sum(DType type, const void* from, int index) {
  if (type == f32) return load<float>(from, index);
  return type == i32 ? load<std::int32_t>(from, index) : load<double>(from, index);
}

void store_sum(const MatrixInstruction& instruction, void* to, int index, double sum) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (instruction.d == f32) return store(to, index, static_cast<float>(sum));
  if (instruction.d == f64) return store(to, index, sum);
  if (instruction.saturates) sum = std::clamp<double>(sum, Limits::min(), Limits::max());
  store(to, index, static_cast<std::uint32_t>(static_cast<std::int64_t>(sum)));
}

constexpr int zero_exponent = -4096, special_exponent = 1024;

int exponent_of(double value, int least) {
  if (value == 0) return zero_exponent;
  return std::max(static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff) - 1023, least);
}

void find_exponents(const std::vector<double>& values, int count, DType type, std::vector<int>& exponents) {
  for (int i = 0; i < count; ++i) exponents[i] = exponent_of(values[i], type == e4m3 ? -6 : -14);
}

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52); }

}  // namespace

std::optional<MatrixInstruction> parse_matrix_instruction(const char* spelling) {
  MatrixInstruction x{.spelling = spelling};
  std::string_view text = spelling;
  x.warpgroup = take(text, "wgmma.mma_async");
  if (!x.warpgroup && !take(text, "mma")) return std::nullopt;
  x.sparse = take(text, ".sp");
  if (x.sparse && !x.warpgroup) take(text, "::ordered_metadata");
  if (!take_number(text, ".sync.aligned.m", x.m) || !take_number(text, "n", x.n) || !take_number(text, "k", x.k) ||
      (!x.warpgroup && !take(text, ".row.col"))) {
    return std::nullopt;
  }
  x.saturates = take(text, ".satfinite");
  if (!take_type(text, sum_types, x.d) || !take_type(text, operand_types, x.a) ||
      !take_type(text, operand_types, x.b)) {
    return std::nullopt;
  }
  DType c = x.d;
  if (!x.warpgroup && !take_type(text, sum_types, c)) return std::nullopt;
  x.saturates = take(text, ".satfinite") || x.saturates;
  x.first_version = first_version(x);
  if (!text.empty() || c != x.d || !types_fit(x) || x.first_version == 0) return std::nullopt;
  return x;
}

const float* value_table(DType type) {
  struct Table {
    std::once_flag made;
    std::vector<float> values;
  };
  static std::array<Table, static_cast<std::size_t>(boolean) + 1> tables;
  thread_local std::array<const float*, tables.size()> known = {};
  const auto index = static_cast<std::size_t>(type);
  if (known[index] != nullptr) return known[index];
  Table& table = tables[index];
  std::call_once(table.made, [&] {
    for (std::uint64_t code = 0; code >> bit_width(type) == 0; ++code) {
      table.values.push_back(static_cast<float>(decode_value(type, code)));
    }
  });
  return known[index] = table.values.data();
}

void unpack(DType type, const void* from, int count, double* to, std::ptrdiff_t stride) {
  const int width = bit_width(type);
  const float* table = width <= 16 ? value_table(type) : nullptr;
  for (int i = 0; i < count; ++i, to += stride) {
    switch (width) {
      case 4: *to = table[load<std::uint8_t>(from, i / 2) >> 4 * (i % 2) & 15]; break;
      case 8: *to = table[load<std::uint8_t>(from, i)]; break;
      case 16: *to = table[load<std::uint16_t>(from, i)]; break;
      case 32: *to = std::bit_cast<float>(load<std::uint32_t>(from, i) & ~0x1fffU); break;
      default: *to = load<double>(from, i);
    }
  }
}

void Product::prepare() {
  if (!a.empty()) return;
  a.resize(max_a);
  b.resize(max_b);
  b_row.resize(max_a);
  a_exponents_.resize(max_a);
  b_exponents_.resize(max_b);
}

// Eight columns at a time. A double holds every product and nearly every sum exactly, so this rounds once.
void Product::sum_exactly(const MatrixInstruction& instruction, int row, int column, double* sums) const {
  using Pair = double __attribute__((vector_size(16)));
  Pair s0 = load<Pair>(sums, 0), s1 = load<Pair>(sums, 1), s2 = load<Pair>(sums, 2), s3 = load<Pair>(sums, 3);
  const int count = instruction.a_columns();
  for (int i = row * count; i < (row + 1) * count; ++i) {
    const double* from = &b[b_row[i] * instruction.n + column];
    s0 += a[i] * load<Pair>(from, 0);
    s1 += a[i] * load<Pair>(from, 1);
    s2 += a[i] * load<Pair>(from, 2);
    s3 += a[i] * load<Pair>(from, 3);
  }
  store(sums, 0, std::array<Pair, 4>{s0, s1, s2, s3});
}

// An fp8 wgmma cuts every term 13 bits below the largest exponent, and keeps 14 bits of the sum.
void Product::sum_as_fp8(const MatrixInstruction& instruction, int row, int column, double* sums) const {
  std::array<double, 8> plain{};
  std::copy_n(sums, plain.size(), plain.begin());
  sum_exactly(instruction, row, column, plain.data());
  const int count = instruction.a_columns(), first = row * count;
  for (int j = 0; j < 8; ++j) {
    int largest = exponent_of(sums[j], -126);
    for (int i = first; i < first + count; ++i) {
      largest = std::max(largest, a_exponents_[i] + b_exponents_[b_row[i] * instruction.n + column + j]);
    }
    if (!std::isfinite(plain[j]) || largest <= -special_exponent) {
      sums[j] = plain[j];
      continue;
    }
    const double scale = power_of_two(13 - largest);
    auto total = static_cast<std::int64_t>(sums[j] * scale);
    for (int i = first; i < first + count; ++i) {
      total += static_cast<std::int64_t>(a[i] * b[b_row[i] * instruction.n + column + j] * scale);
    }
    constexpr std::uint64_t lost_bits = (std::uint64_t{1} << (52 - 13)) - 1;
    sums[j] = std::bit_cast<double>(std::bit_cast<std::uint64_t>(static_cast<double>(total) / scale) & ~lost_bits);
  }
}

void Product::add_to(const MatrixInstruction& instruction, void* const* lanes, bool accumulate) {
  const bool as_fp8 = instruction.warpgroup && is_fp8(instruction.a);
  if (as_fp8) {
    find_exponents(a, instruction.warp_rows() * instruction.a_columns(), instruction.a, a_exponents_);
    find_exponents(b, instruction.k * instruction.n, instruction.b, b_exponents_);
  }
  for (int column = 0; column < instruction.n; column += 8) {
    for (int row = 0; row < instruction.warp_rows(); ++row) {
      void* const* quad = lanes + std::ptrdiff_t{4} * (row % 8);
      const int first = column / 2 + row / 8 * 2;
      std::array<double, 8> sums{};
      for (int j = 0; accumulate && j < 8; ++j) sums[j] = load_sum(instruction.d, quad[j / 2], first + j % 2);
      if (as_fp8) {
        sum_as_fp8(instruction, row, column, sums.data());
      } else {
        sum_exactly(instruction, row, column, sums.data());
      }
      for (int j = 0; j < 8; ++j) store_sum(instruction, quad[j / 2], first + j % 2, sums[j]);
    }
  }
}

}  // namespace kiln::runtime::emulator
