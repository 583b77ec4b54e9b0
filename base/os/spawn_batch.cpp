#include "base/os/spawn_batch.h"

#include <poll.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/syscalls.h"

namespace ramify::os {
namespace {

#if defined(__x86_64__) && defined(__LP64__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)

[[noreturn]] void run_in_cgroup(ChildSetup* child) { child->run(true); }

// A child that shares our memory cannot return from syscall(), whose frame we still need, and glibc
// has no wrapper for clone3. So the child calls its function from here, on a stack of its own.
pid_t clone_child(CloneArgs arguments, ChildSetup& child) {
  alignas(16) std::array<char, std::size_t{64} * 1024> stack;
  arguments.flags |= CLONE_VM;
  arguments.stack = reinterpret_cast<std::uint64_t>(stack.data());
  arguments.stack_size = stack.size();
  long result = SYS_clone3;
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "mov %%rdx, %%rdi\n"
      "call *%%rbx\n"
      "1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), "d"(&child), "b"(&run_in_cgroup)
      : "rcx", "r11", "cc", "memory");
  return static_cast<pid_t>(result);
}

#else

pid_t clone_child(CloneArgs arguments, ChildSetup& child) {
  const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid == 0) child.run(true);
  return pid;
}

#endif

// Unlike fork, vfork takes no longer when the agent holds a large dictionary. posix_spawn uses it
// too, but cannot set limits or the parent-death signal.
[[gnu::noinline]] pid_t start(ChildSetup& child, CgroupFds cgroup) {
  // Moving into a version 2 cgroup stalls for tens of milliseconds; starting there does not.
  // Old kernels and some sandboxes refuse the call.
  if (cgroup.directory >= 0) {
    const pid_t pid = clone_child({.flags = CloneArgs::into_cgroup | CLONE_VFORK,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = static_cast<std::uint64_t>(cgroup.directory)},
                                  child);
    if (pid > 0) return pid;
  }
  const pid_t pid = vfork();
  if (pid == 0) child.run(cgroup.file < 0);
  return pid;
}

bool is_readable(const Fd& fd) {
  pollfd wanted{.fd = fd.get(), .events = POLLIN};
  return poll(&wanted, 1, 0) != 0;
}

// vfork returns a moment before a dying child can be waited for.
bool dies_of_sigkill(pid_t pid) {
  siginfo_t end{};
  for (int attempt = 0; attempt < 100 && end.si_pid == 0; ++attempt) {
    std::this_thread::sleep_for(Duration(1));
    waitid(P_PID, pid, &end, WEXITED | WNOHANG | WNOWAIT);
  }
  return end.si_code == CLD_KILLED && end.si_status == SIGKILL;
}

}  // namespace

tl::expected<pid_t, SpawnFailure> SpawnBatch::spawn(const SpawnRequest& request) {
  if (!reports_.reader) reports_ = make_pipe();
  if (!search_ || !search_->serves(request)) search_.emplace(request);
  ChildSetup child(request, inherited_, *search_, reports_.writer.get());

  const TimePoint began = Clock::now();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = start(child, request.cgroup);
  const int error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return tl::unexpected(SpawnFailure{SpawnFailure::Stage::process, error});

  // A real vfork returns only when the child has failed or cannot fail. Some tools fork instead.
  const bool cannot_fail = child.has_run() && !is_readable(reports_.reader);
  std::optional<SpawnFailure> failure = cannot_fail ? std::nullopt : await_execs();
  if (!failure) {
    const bool is_late =
        request.timeout > Duration::zero() && Clock::now() - began >= request.timeout;
    if (!is_late || !dies_of_sigkill(pid)) return pid;
    failure = {SpawnFailure::Stage::hung, ETIMEDOUT};
  }
  waitpid(pid, nullptr, 0);
  return tl::unexpected(*failure);
}

// Returns the last child's failure, if it has one.
std::optional<SpawnFailure> SpawnBatch::await_execs() {
  if (!reports_.reader) return std::nullopt;
  const Fd reader = std::move(reports_.reader);
  reports_ = {};
  SpawnFailure failure{};
  if (read(reader.get(), &failure, sizeof failure) <= 0) return std::nullopt;
  return failure;
}

}  // namespace ramify::os
