#include "launcher/stacks/ptrace_stop.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/duration.h"
#include "base/file.h"
#include "base/text.h"
#include "cgroup/process_table.h"

namespace ramify::stacks {
namespace {

constexpr Duration stop_timeout{1000};

// The kernel resumes these after a stop, with the time that they had left.
constexpr std::array resumed_calls{
    SYS_futex,    SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll,
    SYS_pselect6, SYS_wait4,     SYS_waitid,          SYS_rt_sigsuspend,   SYS_sched_yield,
#ifdef __x86_64__
    SYS_poll,     SYS_select,    SYS_pause,
#endif
};

#ifdef __x86_64__
// These can fail with EINTR after a mere stop, having done nothing: see signal(7).
constexpr std::array failing_calls{
    SYS_epoll_wait,   SYS_epoll_pwait, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
    SYS_io_getevents, SYS_accept,      SYS_accept4,         SYS_read,  SYS_readv,
    SYS_recvfrom,     SYS_recvmsg,     SYS_recvmmsg,        SYS_write, SYS_writev,
    SYS_sendto,       SYS_sendmsg,     SYS_sendmmsg};

// Has the kernel repeat a call that the stop has made fail, unless a signal's handler runs first.
void repeat_failed_call(pid_t thread) {
  constexpr long restart_unless_handled = -514;  // ERESTARTNOHAND, which no header exports.
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0 ||
      static_cast<long>(registers.rax) != -EINTR ||
      std::ranges::count(failing_calls, static_cast<long>(registers.orig_rax)) == 0)
    return;
  registers.rax = restart_unless_handled;
  ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
}

// Some MPI libraries wait in short calls of epoll_wait, and repeating one delays them little.
bool is_short_epoll(long call, std::span<const std::string_view> arguments) {
  constexpr unsigned long max_timeout_ms = 100;
  return (call == SYS_epoll_wait || call == SYS_epoll_pwait) && arguments.size() > 3 &&
         std::strtoul(arguments[3].data(), nullptr, 16) <= max_timeout_ms;
}
#else
void repeat_failed_call(pid_t /*thread*/) {}
bool is_short_epoll(long /*call*/, std::span<const std::string_view> /*arguments*/) {
  return false;
}
#endif

Error explain_refusal(pid_t thread, int error) {
  if (error == ESRCH || state_of_thread(thread) == 'X') return {"it has exited"};
  if (cgroup::value_of("TracerPid:", proc_file(thread, "status")).value_or(0) != 0)
    return {"a debugger is attached to it"};
  const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  return {fmt::format("ptrace was refused: {}. {}", errno_text(error),
                      scope == "0" ? "It may be setuid, not dumpable, or in a sandbox"
                                   : "kernel.yama.ptrace_scope is " + scope + " there")};
}

}  // namespace

PtraceStop::~PtraceStop() { ptrace(PTRACE_DETACH, thread_, nullptr, intercepted_); }

Status PtraceStop::attach() {
  if (ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) != 0)
    return fail(explain_refusal(thread_, errno));
  ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
  const TimePoint deadline = Clock::now() + stop_timeout;
  int status = 0;
  // Most threads stop at once, and stay stopped for as long as this sleeps.
  std::chrono::microseconds pause(20);
  while (waitpid(thread_, &status, __WALL | WNOHANG) == 0) {
    if (Clock::now() >= deadline && state_of_thread(thread_) == 'D') {
      const std::string function = cgroup::ProcessTable().kernel_function_of(thread_);
      return fail("it is in uninterruptible sleep{}",
                  function.empty() ? "" : ", waiting in " + function);
    }
    std::this_thread::sleep_for(pause);
    if (pause < Duration(1)) pause *= 2;
  }
  if (!WIFSTOPPED(status)) return fail("it has exited");
  if (status >> 16 == PTRACE_EVENT_STOP) {
    repeat_failed_call(thread_);
  } else {
    intercepted_ = WSTOPSIG(status);
  }
  return {};
}

// The file holds "running", or the call's number and arguments, or -1 outside any call. If it
// cannot be read then ptrace is refused too, and the attempt gives the reason.
bool can_stop_unnoticed(pid_t thread) {
  const std::string line = proc_file(thread, "syscall");
  const std::vector<std::string_view> fields = words(line);
  const long call = fields.empty() ? -1 : parse_number<long>(fields.front()).value_or(-1);
  return call < 0 || std::ranges::count(resumed_calls, call) > 0 ||
         is_short_epoll(call, std::span(fields).subspan(1));
}

// /proc/TID/stat describes the whole process, so this reads /proc/TID/task/TID/stat.
char state_of_thread(pid_t thread) {
  const cgroup::ProcessTable threads(fmt::format("/proc/{}/task", thread));
  return threads.find(thread).value_or(cgroup::Process{.state = 'X'}).state;
}

std::string proc_file(pid_t thread, const char* name) {
  return read_file(fmt::format("/proc/{}/{}", thread, name)).value_or("");
}

}  // namespace ramify::stacks
