#include "runtime/emulator/fiber.h"

#include <kiln/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#if defined(__SANITIZE_ADDRESS__)
#define KILN_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_ADDRESS_SANITIZER
#endif
#endif

#ifdef KILN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>

namespace {

// Clears the marks that an abandoned fiber's frames left. The sanitizer's own call for this does nothing under
// `allow_user_poisoning=0`, which MLIR needs.
__attribute__((no_sanitize("address"))) void unpoison(std::span<char> memory) {
  std::size_t scale = 0, offset = 0;
  __asan_get_shadow_mapping(&scale, &offset);
  auto* shadow =
      reinterpret_cast<volatile std::uint64_t*>((reinterpret_cast<std::uintptr_t>(memory.data()) >> scale) + offset);
  for (std::size_t word = 0; word < (memory.size() >> scale) / sizeof *shadow; ++word) shadow[word] = 0;
}

}  // namespace
#endif

#ifndef KILN_UCONTEXT_FIBERS
// Pushes the registers that a callee must keep, stores the stack pointer in `*save`, and pops them from `resume`.
extern "C" void kiln_switch_stacks(void** save, void* resume);
asm(R"(
  .pushsection .text.kiln_switch_stacks, "ax", @progbits
  .globl kiln_switch_stacks
  .hidden kiln_switch_stacks
  .type kiln_switch_stacks, @function
  .p2align 4
kiln_switch_stacks:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  ret
  .size kiln_switch_stacks, . - kiln_switch_stacks
  .popsection
)");
#endif

namespace kiln::runtime::emulator {
namespace {

// Below the lowest stack, so that a frame too large for it can still be reported.
constexpr std::size_t slack_bytes = std::size_t{64} << 20;

}  // namespace

Stacks::~Stacks() {
  if (memory_ != nullptr) munmap(memory_, bytes_);
}

void Stacks::reserve(std::size_t count) {
  const std::size_t bytes = slack_bytes + count * stack_bytes;
  if (bytes <= bytes_) return;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw Error("the emulator cannot reserve address space for its threads' stacks");
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  if (memory_ != nullptr) munmap(memory_, bytes_);
  memory_ = static_cast<char*>(memory);
  bytes_ = bytes;
}

std::span<char> Stacks::stack(std::size_t index) const {
  // Tops that all lay at one offset would share a few lines of the cache.
  const std::size_t stagger = index % 64 * 4416;
  return {memory_ + slack_bytes + index * stack_bytes, stack_bytes - stagger};
}

void Fiber::start(std::span<char> stack, void (*entry)()) {
  bottom_ = stack.data();
  size_ = stack.size();
  fake_stack_ = nullptr;
#ifdef KILN_ADDRESS_SANITIZER
  unpoison(stack.last(std::size_t{128} << 10));
#endif
#ifdef KILN_UCONTEXT_FIBERS
  getcontext(&context_);
  context_.uc_stack.ss_sp = stack.data();
  context_.uc_stack.ss_size = stack.size();
  makecontext(&context_, entry, 0);
#else
  // Six registers, the address to return to, and a null return address for `entry`, which ends a backtrace.
  auto* frame = reinterpret_cast<std::uintptr_t*>(stack.data() + stack.size()) - 8;
  std::fill_n(frame, 8, 0);
  frame[6] = reinterpret_cast<std::uintptr_t>(entry);
  stack_pointer_ = frame;
#endif
}

void Fiber::entered() {
#ifdef KILN_ADDRESS_SANITIZER
  __sanitizer_finish_switch_fiber(fake_stack_, &previous_->bottom_, &previous_->size_);
#endif
}

void Fiber::jump(Fiber& next, [[maybe_unused]] void** fake_stack) {
  next.previous_ = this;
#ifdef KILN_ADDRESS_SANITIZER
  __sanitizer_start_switch_fiber(fake_stack, next.bottom_, next.size_);
#endif
#ifdef KILN_UCONTEXT_FIBERS
  swapcontext(&context_, &next.context_);
#else
  kiln_switch_stacks(&stack_pointer_, next.stack_pointer_);
#endif
}

void Fiber::switch_to(Fiber& next) {
  jump(next, &fake_stack_);
  entered();
}

void Fiber::leave_for(Fiber& next) { jump(next, nullptr); }

std::ptrdiff_t Fiber::room_below(const void* address) const {
  return static_cast<const char*>(address) - static_cast<const char*>(bottom_);
}

}  // namespace kiln::runtime::emulator
