// Guards are the readers of a lock, and `fork` is its writer.
#include "runtime/support/fork_gate.h"

#include <pthread.h>

namespace kiln::runtime {
namespace {

// New readers wait behind the writer, so that busy threads cannot put a fork off for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = open_gate;
thread_local int guards = 0;

// The thread that forks may hold guards itself.
void close_gate() {
  if (guards > 0) ::pthread_rwlock_unlock(&gate);
  ::pthread_rwlock_wrlock(&gate);
}

void reopen_in_parent() {
  ::pthread_rwlock_unlock(&gate);
  if (guards > 0) ::pthread_rwlock_rdlock(&gate);
}

void reopen_in_child() {
  gate = open_gate;
  if (guards > 0) ::pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int registered = ::pthread_atfork(close_gate, reopen_in_parent, reopen_in_child);

}  // namespace

void ForkGuard::enter() {
  if (guards++ == 0) ::pthread_rwlock_rdlock(&gate);
}

void ForkGuard::leave() {
  if (--guards == 0) ::pthread_rwlock_unlock(&gate);
}

}  // namespace kiln::runtime
