// Keeps `fork` from copying a process while another thread is amid work that the child could never finish.
#pragma once

#include <mutex>

namespace kiln::runtime {

/// While one lives, a `fork` on another thread waits. They may nest. Do not wait for another thread's work under one.
class ForkGuard {
 public:
  ForkGuard() { enter(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() { leave(); }

 private:
  friend class Mutex;
  static void enter();
  static void leave();
};

/// A mutex that no child process inherits locked.
class Mutex {
 public:
  void lock() {
    ForkGuard::enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkGuard::leave();
  }

 private:
  std::mutex mutex_;
};

}  // namespace kiln::runtime
