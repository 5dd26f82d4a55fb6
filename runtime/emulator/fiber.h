// Cheap threads that take turns on one thread of the host.
#pragma once

#include <cstddef>
#include <span>

#if !defined(__x86_64__) || defined(KILN_PORTABLE_FIBERS)
#define KILN_UCONTEXT_FIBERS
#include <ucontext.h>
#endif

namespace kiln::runtime::emulator {

/// Address space for many stacks. Only the pages that are touched cost memory.
class Stacks {
 public:
  static constexpr std::size_t stack_bytes = std::size_t{2} << 20;

  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks();

  /// Invalidates the stacks given out before.
  void reserve(std::size_t count);
  std::span<char> stack(std::size_t index) const;

 private:
  char* memory_ = nullptr;
  std::size_t bytes_ = 0;
};

/// A fiber that was never started stands for the host's own stack. A fiber may be abandoned at any switch, so its
/// frames must own nothing there.
class Fiber {
 public:
  /// `entry` runs at the first switch to this fiber. It must call `entered` first, and end with `leave_for`.
  void start(std::span<char> stack, void (*entry)());
  void entered();

  /// Called on the running fiber. Returns when another switches back.
  void switch_to(Fiber& next);
  void leave_for(Fiber& next);

  /// The bytes of stack that lie below `address`, which is negative after an overflow.
  std::ptrdiff_t room_below(const void* address) const;

 private:
  void jump(Fiber& next, void** fake_stack);

#ifdef KILN_UCONTEXT_FIBERS
  ucontext_t context_{};
#else
  void* stack_pointer_ = nullptr;
#endif
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  Fiber* previous_ = nullptr;
  void* fake_stack_ = nullptr;  // AddressSanitizer's
};

}  // namespace kiln::runtime::emulator
