#include "launcher/stacks/tracer.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/file.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/process_table.h"
#include "launcher/stacks/frames.h"
#include "launcher/stacks/merger.h"
#include "launcher/stacks/unwinder.h"

namespace ramify::stacks {
namespace {

constexpr Duration stop_timeout{1000};

std::string proc_file(pid_t thread, const char* name) {
  return read_file(fmt::format("/proc/{}/{}", thread, name)).value_or("");
}

// /proc/TID/stat describes the whole process, so this reads /proc/TID/task/TID/stat.
char state_of_thread(pid_t thread) {
  const cgroup::ProcessTable threads(fmt::format("/proc/{}/task", thread));
  return threads.find(thread).value_or(cgroup::Process{.state = 'X'}).state;
}

Error explain_refusal(pid_t thread, int error) {
  if (error == ESRCH || state_of_thread(thread) == 'X') return {"it has exited"};
  if (cgroup::value_of("TracerPid:", proc_file(thread, "status")).value_or(0) != 0)
    return {"a debugger is attached to it"};
  const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  return {fmt::format("ptrace was refused: {}. {}", errno_text(error),
                      scope == "0" ? "It may be setuid, not dumpable, or in a sandbox"
                                   : "kernel.yama.ptrace_scope is " + scope + " there")};
}

// Keeps a thread stopped until it is destroyed. PTRACE_ATTACH would do so by SIGSTOP, which would
// leave the rank stopped for good if the tracer were killed before it arrived. PTRACE_SEIZE sends
// no signal.
class PtraceStop {
 public:
  explicit PtraceStop(pid_t thread) : thread_(thread) {}
  PtraceStop(const PtraceStop&) = delete;
  PtraceStop& operator=(const PtraceStop&) = delete;
  ~PtraceStop() { ptrace(PTRACE_DETACH, thread_, nullptr, intercepted_); }

  Status attach() {
    if (ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) != 0)
      return fail(explain_refusal(thread_, errno));
    ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
    const TimePoint deadline = Clock::now() + stop_timeout;
    int status = 0;
    while (waitpid(thread_, &status, __WALL | WNOHANG) == 0) {
      if (Clock::now() >= deadline && state_of_thread(thread_) == 'D') {
        const std::string function = proc_file(thread_, "wchan");
        return fail("it is in uninterruptible sleep{}",
                    function.size() > 1 ? ", waiting in " + function : "");
      }
      std::this_thread::sleep_for(Duration(1));
    }
    if (!WIFSTOPPED(status)) return fail("it has exited");
    if (status >> 16 != PTRACE_EVENT_STOP) intercepted_ = WSTOPSIG(status);
    return {};
  }

 private:
  pid_t thread_;
  long intercepted_ = 0;  // A signal that was on its way to the thread.
};

proto::Stack stack_of(const cgroup::Process& thread, std::optional<Unwinder>& unwinder,
                      bool mpi_frames) {
  const auto walk = [&] {
    PtraceStop stop(thread.pid);
    return stop.attach()
        .and_then([&] { return unwinder ? *unwinder : Unwinder::open(thread.pid); })
        .and_then([&](Unwinder opened) { return unwinder.emplace(opened).walk(thread.pid); });
  };
  const auto addresses = walk();
  if (!addresses) return missing_stack(addresses.error().message);
  proto::Stack stack = choose_frames(
      addresses->size(), [&](std::size_t i) { return unwinder->look_up((*addresses)[i]); },
      mpi_frames);
  if (thread.state == 'T') stack.set_remark("stopped by a signal");
  return stack;
}

}  // namespace

// /proc/self/exe is the agent's own executable, even if its file has since been replaced.
std::vector<std::string> tracer_command(pid_t pid, const proto::InspectQuery& query) {
  return {"/proc/self/exe", "trace", std::to_string(pid), query.mpi_frames() ? "full" : "brief",
          query.all_threads() ? "all" : "first"};
}

int run_tracer(std::span<const std::string> arguments) {
  const auto pid = arguments.size() == 3 ? parse_number<pid_t>(arguments[0]) : std::nullopt;
  if (!pid) return print_error({"'ramify trace' is for Ramify's own use. Try 'ramify stacks'"});
  prctl(PR_SET_NAME, "ramify-tracer");

  std::vector<cgroup::Process> threads = cgroup::ProcessTable().threads_of(*pid);
  std::erase_if(threads, [](const cgroup::Process& thread) { return thread.state == 'Z'; });
  if (arguments[2] != "all" && !threads.empty()) threads.resize(1);

  proto::ThreadStacks found;
  std::optional<Unwinder> unwinder;
  for (const cgroup::Process& thread : threads) {
    proto::Stack stack = stack_of(thread, unwinder, arguments[1] == "full");
    stack.set_is_side_thread(!found.stacks().empty());
    *found.add_stacks() = std::move(stack);
  }
  if (threads.empty()) *found.add_stacks() = missing_stack("it has exited");
  return write_all(STDOUT_FILENO, found.SerializeAsString()) == 0 ? 0 : status::own_failure;
}

}  // namespace ramify::stacks
