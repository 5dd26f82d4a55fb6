#include "tools/fuzz/isolate.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace kiln::fuzz {

Child::Child(const std::function<std::string()>& work, unsigned seconds) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  if (pipe2(ends.data(), O_CLOEXEC) != 0 || (process_ = fork()) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (process_ > 0) {
    close(ends[1]);
    descriptor_ = ends[0];
    return;
  }
  close(ends[0]);
  alarm(seconds);
  std::string text;
  try {
    text = work();
  } catch (const std::exception& error) {
    text = error.what();
  }
  std::FILE* stream = fdopen(ends[1], "w");
  std::fwrite(text.data(), 1, text.size(), stream);
  _exit(std::fflush(nullptr) == 0 ? 0 : 1);
}

std::string Child::outcome() const {
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(descriptor_, block.data(), block.size())) > 0;)
    text.append(block.data(), count);
  close(descriptor_);
  int status = 0;
  waitpid(process_, &status, 0);
  if (WIFSIGNALED(status))
    return WTERMSIG(status) == SIGALRM ? "it did not end in time"
                                       : fmt::format("it crashed: {}", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? text : fmt::format("it exited with status {}", WEXITSTATUS(status));
}

}  // namespace kiln::fuzz
