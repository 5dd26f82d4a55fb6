// SHA-256, as FIPS 180-4 defines it.
#include "runtime/support/digest.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace kiln::runtime {
namespace {

using State = std::array<std::uint32_t, 8>;

// The fractions of the square and cube roots of the first primes.
struct Constants {
  State initial{};
  std::array<std::uint32_t, 64> round{};

  Constants() {
    const auto fraction = [](double root) { return static_cast<std::uint32_t>((root - std::floor(root)) * 0x1p32); };
    std::size_t found = 0;
    for (int candidate = 2; found < round.size(); ++candidate) {
      int divisor = 2;
      while (candidate % divisor != 0) ++divisor;
      if (divisor != candidate) continue;
      if (found < initial.size()) initial[found] = fraction(std::sqrt(candidate));
      round[found++] = fraction(std::cbrt(candidate));
    }
  }
};

void absorb(State& state, std::string_view block, const Constants& constants) {
  using std::rotr;
  std::array<std::uint32_t, 64> w{};
  for (int i = 0; i < 64; ++i) w[i / 4] = w[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  for (int i = 16; i < 64; ++i) {
    const std::uint32_t x = w[i - 15], y = w[i - 2];
    w[i] = w[i - 16] + (rotr(x, 7) ^ rotr(x, 18) ^ x >> 3) + w[i - 7] + (rotr(y, 17) ^ rotr(y, 19) ^ y >> 10);
  }
  auto [a, b, c, d, e, f, g, h] = state;
  for (int i = 0; i < 64; ++i) {
    const std::uint32_t first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + constants.round[i] + w[i];
    const std::uint32_t second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g;
    g = f;
    f = e;
    e = d + first;
    d = c;
    c = b;
    b = a;
    a = first + second;
  }
  const State added = {a, b, c, d, e, f, g, h};
  for (int i = 0; i < 8; ++i) state[i] += added[i];
}

}  // namespace

std::string sha256(std::string_view bytes) {
  static const Constants constants;
  State state = constants.initial;
  const std::uint64_t bits = std::uint64_t{bytes.size()} * 8;
  for (; bytes.size() >= 64; bytes.remove_prefix(64)) absorb(state, bytes, constants);

  std::string tail = std::string(bytes) + '\x80';
  tail.resize(tail.size() <= 56 ? 56 : 120);
  for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(bits >> shift);
  for (std::size_t at = 0; at < tail.size(); at += 64) absorb(state, std::string_view(tail).substr(at), constants);
  return fmt::format("{:08x}", fmt::join(state, ""));
}

std::string digest_of(std::initializer_list<std::string_view> parts) {
  std::string joined;
  for (const std::string_view part : parts) joined.append(std::to_string(part.size())).append(":").append(part);
  return sha256(joined);
}

}  // namespace kiln::runtime
