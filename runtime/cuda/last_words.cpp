#include "runtime/cuda/last_words.h"

#include <cstdio>

#include "runtime/launch/rules.h"

namespace kiln::runtime::cuda {
namespace {

alignas(KILN_LAST_WORDS_BYTES) std::array<char, KILN_LAST_WORDS_BYTES> words;

[[gnu::destructor]] void print_last_words() {
  if (words[0] != 0) std::fprintf(stderr, "kiln: a kernel stopped at %s\n", words.data());
}

}  // namespace

Address map_last_words() {
  constexpr unsigned portable_and_mapped = 3;
  constexpr Result already_registered = 712;
  const RelaxedCapture relaxed;
  const Result pinned = driver().pin(words.data(), words.size(), portable_and_mapped);
  Address address = 0;
  check(pinned != 0 && pinned != already_registered ? pinned : driver().pinned_address(&address, words.data(), 0),
        "map a page of host memory");
  return address;
}

std::string take_last_words() {
  std::string taken = words.data();
  if (!taken.empty()) words = {};
  return taken;
}

}  // namespace kiln::runtime::cuda
