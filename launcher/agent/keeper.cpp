#include "launcher/agent/keeper.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "base/os/daemonize.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"

namespace ramify::agent {
namespace {

ReapedUsage reaped_usage;

sigset_t keeper_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal :
       {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2, kill_started_signal,
        ack_signal, step_done_signal, relay_signal, end_signal})
    sigaddset(&signals, signal);
  return signals;
}

std::set<pid_t> keepers_below(const cgroup::ProcessTable& table) {
  std::set<pid_t> keepers;
  for (const cgroup::Process& process : table.descendants_of(getpid())) {
    if (table.role_of(process.pid) == cgroup::Role::keeper) keepers.insert(process.pid);
  }
  return keepers;
}

// Standard input and output may become the link, which the parent must see close when the agent
// dies. So the keeper keeps no copy of them.
Result<pid_t> fork_agent_on_standard_streams(const tree::net::BootstrapRequest& bootstrap,
                                             StepSandbox& sandbox,
                                             const ResourceResolver& resolve) {
  tree::net::Duplex pipe{duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO)};
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(open_null().get(), fd);
  return fork_agent([&]() -> int { run_agent(std::move(pipe), bootstrap, sandbox, resolve); });
}

}  // namespace

Result<pid_t> fork_agent(const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) return fail("cannot fork the agent: {}. Raise 'ulimit -u'", errno_text());
  if (pid != 0) return pid;
  cgroup::declare_role(cgroup::Role::none);
  _exit(body());
}

std::optional<AgentExit> wait_for_agent(pid_t agent) {
  AgentWatchdog watchdog;
  std::optional<TimePoint> killing_began;
  std::optional<int> wait_status;
  bool is_terminating = false;
  while (!wait_status) {
    siginfo_t details{};
    const int signal = wait_for_signal(
        watchdog.needs_ticks() ? std::optional(AgentWatchdog::tick_interval) : std::nullopt,
        &details);
    // An earlier agent's last signals may still be queued.
    if (signal >= kill_started_signal && details.si_pid != agent && details.si_pid != 0) continue;
    if (signal == kill_started_signal && !killing_began) killing_began = Clock::now();
    if (signal == ack_signal) watchdog.on_ack();
    if (signal == step_done_signal) {
      if (!is_terminating) return std::nullopt;
      kill(agent, SIGKILL);  // Its next step could get the SIGTERM that was meant for this one.
    }
    if (signal == SIGTERM) {
      is_terminating = true;
      watchdog.on_sigterm();
      kill(agent, SIGTERM);
      kill(agent, SIGCONT);
    }
    if (signal < 0 && watchdog.tick()) {
      kill(agent, SIGKILL);
      return AgentExit{W_EXITCODE(0, SIGKILL),
                       killing_began.value_or(Clock::now() - AgentWatchdog::ack_timeout)};
    }
    reap_children(agent, [&](int status, const rusage&) { wait_status = status; });
  }
  return AgentExit{*wait_status, killing_began.value_or(Clock::now())};
}

void become_keeper() {
  const sigset_t signals = keeper_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  cgroup::declare_role(cgroup::Role::keeper);
  prctl(PR_SET_NAME, "ramify-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(S_IRWXG | S_IRWXO);
}

int wait_for_signal(std::optional<Duration> timeout, siginfo_t* details) {
  const sigset_t signals = keeper_signals();
  if (!timeout) return sigwaitinfo(&signals, details);
  const timespec time{timeout->count() / 1000, timeout->count() % 1000 * 1'000'000};
  return sigtimedwait(&signals, details, &time);
}

bool reap_children(pid_t child, const os::Signals::Exited& on_exit) {
  for (;;) {
    int status = 0;
    rusage used{};
    const pid_t reaped = wait4(-1, &status, WNOHANG, &used);
    if (reaped <= 0) return reaped == 0;
    reaped_usage.time += cgroup::CpuTime::of(used);
    reaped_usage.peak_bytes =
        std::max<std::uint64_t>(reaped_usage.peak_bytes, used.ru_maxrss * kibibyte);
    if (reaped == child) on_exit(status, used);
  }
}

ReapedUsage take_reaped_usage() { return std::exchange(reaped_usage, {}); }

// A process that cannot be killed passes from keeper to keeper. If each waited for it anew, their
// parents would time out and kill them before they had removed anything.
bool clean_up(StepSandbox& sandbox, const CleanUp& how) {
  const Clock::duration left = how.killing_began + cgroup::kill_timeout - Clock::now();
  cgroup::KillSchedule schedule(std::chrono::seconds(2),
                                std::max<Clock::duration>(left, Duration(200)));
  bool are_all_gone = true;
  while (are_all_gone && reap_children()) {
    const cgroup::ProcessTable table;
    const std::set<pid_t> spared = how.spares_keepers ? keepers_below(table) : std::set<pid_t>();
    const std::vector<cgroup::Process> processes = table.descendants_of(getpid(), spared);
    if (processes.empty() && !spared.empty()) break;
    are_all_gone = kill_round(schedule, processes);
    if (are_all_gone) wait_for_signal(Duration(50));  // A grandchild becomes ours without a signal.
  }
  sandbox.remove();
  return are_all_gone || !reap_children();
}

int run_keeper() {
  if (isatty(STDIN_FILENO)) return print_error({"'ramify agent' is for Ramify's own use"});
  const auto bootstrap = tree::net::read_bootstrap_request(STDIN_FILENO);
  if (!bootstrap) return print_error(bootstrap.error());
  become_keeper();
  return supervise_agent(*bootstrap);
}

Result<pid_t> fork_keeper(const Fd& in, const Fd& out, const std::function<int()>& body,
                          const Fd& usage_file) {
  const pid_t parent = getpid();
  const std::array descriptors{in.get(), out.get(), STDERR_FILENO, usage_file.get()};
  return os::fork_session(std::span(descriptors).first(usage_file ? 4 : 3), [&] {
    become_keeper();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return getppid() == parent ? body() : 0;
  });
}

int supervise_agent(const tree::net::BootstrapRequest& bootstrap, const ResourceResolver& resolve,
                    const std::optional<cgroup::Cgroup>& step_cgroup) {
  os::ignore_stray_signals();
  auto sandbox = StepSandbox::make(step_cgroup);
  if (!sandbox) return print_error(sandbox.error());
  const auto agent = fork_agent_on_standard_streams(bootstrap, *sandbox, resolve);
  if (!agent) {
    sandbox->remove();
    return print_error(agent.error());
  }
  const auto [status, killing_began] = wait_for_agent(*agent).value();
  if (WIFSIGNALED(status)) print_error({"the agent " + os::describe_wait_status(status)});

  const bool all_gone = clean_up(*sandbox, {killing_began, bootstrap.heals});
  return all_gone && WIFEXITED(status) ? WEXITSTATUS(status) : status::own_failure;
}

}  // namespace ramify::agent
