// Lets the library load with glibc 2.35, though Debian's static LLVM was built for 2.36.
#include <cstdint>
#include <random>

// Only the library sees this one, and LLVM calls it only to name temporary files.
extern "C" std::uint32_t arc4random() noexcept { return std::random_device()(); }
