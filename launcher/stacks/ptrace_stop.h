#pragma once

#include <sys/types.h>

#include <string>

#include "base/error.h"

namespace ramify::stacks {

// Keeps a thread stopped until it is destroyed. PTRACE_ATTACH would do so by SIGSTOP, which would
// leave the rank stopped for good if the tracer were killed before it arrived. PTRACE_SEIZE sends
// no signal.
class PtraceStop {
 public:
  explicit PtraceStop(pid_t thread) : thread_(thread) {}
  PtraceStop(const PtraceStop&) = delete;
  PtraceStop& operator=(const PtraceStop&) = delete;
  ~PtraceStop();

  Status attach();

 private:
  pid_t thread_;
  long intercepted_ = 0;  // A signal that was on its way to the thread.
};

// False if the thread sleeps in a system call whose result or timeout a stop would change.
bool can_stop_unnoticed(pid_t thread);

// The letter of proc(5), or 'X' if the thread is gone.
char state_of_thread(pid_t thread);
// Empty if it cannot be read.
std::string proc_file(pid_t thread, const char* name);

}  // namespace ramify::stacks
