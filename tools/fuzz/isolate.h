// Runs work in a process of its own, so that a crash, a hang or a GPU fault is an outcome like any other.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace kiln::fuzz {

/// The parent must have one thread and no CUDA context.
class Child {
 public:
  /// Starts `work`. With `seconds`, it is stopped after that long.
  explicit Child(const std::function<std::string()>& work, unsigned seconds = 0);

  /// Readable once the work is over.
  int descriptor() const { return descriptor_; }
  /// Waits, and gives what the work returned or threw, or how it died. Call it once.
  std::string outcome() const;

 private:
  pid_t process_ = 0;
  int descriptor_ = -1;
};

}  // namespace kiln::fuzz
