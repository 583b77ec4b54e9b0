#include "launcher/agent/keeper.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/duration.h"
#include "base/fd.h"
#include "base/os/daemonize.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/step_result.h"

namespace ramify::agent {
namespace {

// The agent sends these to its keeper.
int kill_started_signal() { return SIGRTMIN; }
int ack_signal() { return SIGRTMIN + 1; }

// Returns whether any child is left.
bool reap_children() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return reaped == 0;
}

// Returns the agent's wait status, and when its processes first got SIGKILL.
std::pair<int, TimePoint> wait_for_agent(pid_t agent, const sigset_t& signals) {
  AgentWatchdog watchdog;
  std::optional<TimePoint> killing_began;
  for (;;) {
    const int signal = watchdog.needs_ticks()
                           ? wait_for_signal(signals, AgentWatchdog::tick_interval)
                           : sigwaitinfo(&signals, nullptr);
    if (signal == kill_started_signal() && !killing_began) killing_began = Clock::now();
    if (signal == ack_signal()) watchdog.on_ack();
    if (signal == SIGTERM) {
      watchdog.on_sigterm();
      kill(agent, SIGTERM);
      kill(agent, SIGCONT);
    }
    if (signal < 0 && watchdog.tick()) {
      kill(agent, SIGKILL);
      return {W_EXITCODE(0, SIGKILL),
              killing_began.value_or(Clock::now() - AgentWatchdog::ack_timeout)};
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == agent) return {status, killing_began.value_or(Clock::now())};
    }
  }
}

// Standard input and output may become the link, which the parent must see close when the agent
// dies. So the keeper keeps no copy of them.
pid_t fork_agent(const tree::net::BootstrapRequest& bootstrap, StepSandbox& sandbox,
                 const ResourceResolver& resolve) {
  tree::net::Duplex pipe{duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO)};
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(open_null().get(), fd);
  const pid_t pid = checked(fork(), "cannot fork the agent");
  if (pid != 0) return pid;
  cgroup::declare_role(cgroup::Role::none);
  run_agent(std::move(pipe), bootstrap, sandbox, resolve);
}

}  // namespace

void notify_kill_started(pid_t keeper) {
  if (getppid() == keeper) kill(keeper, kill_started_signal());
}

void ack_sigterm(pid_t keeper) {
  if (getppid() == keeper) kill(keeper, ack_signal());
}

// A process that cannot be killed passes from keeper to keeper. If each waited for it anew, their
// parents would time out and kill them before they had removed anything.
bool clean_up(StepSandbox& sandbox, TimePoint killing_began) {
  sigset_t child_exit;
  sigemptyset(&child_exit);
  sigaddset(&child_exit, SIGCHLD);
  const Clock::duration left = killing_began + cgroup::kill_timeout - Clock::now();
  cgroup::KillSchedule schedule(std::chrono::seconds(2),
                                std::max<Clock::duration>(left, Duration(200)));
  while (reap_children() && kill_round(schedule, cgroup::ProcessTable().descendants_of(getpid())))
    wait_for_signal(child_exit, Duration(50));  // A grandchild becomes ours without a signal.
  sandbox.remove();
  return !reap_children();
}

int run_keeper() {
  if (isatty(STDIN_FILENO)) return print_error({"'ramify agent' is for Ramify's own use"});
  const auto bootstrap = tree::net::read_bootstrap_request(STDIN_FILENO);
  return bootstrap ? supervise_agent(*bootstrap) : print_error(bootstrap.error());
}

Result<pid_t> fork_keeper(const Fd& in, const Fd& out, const std::function<int()>& body) {
  const pid_t parent = getpid();
  return os::fork_session(std::array{in.get(), out.get(), STDERR_FILENO}, [&] {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return getppid() == parent ? body() : 0;
  });
}

int wait_for_signal(const sigset_t& signals, Duration timeout) {
  const timespec time{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
  return sigtimedwait(&signals, nullptr, &time);
}

sigset_t become_keeper(std::initializer_list<int> more_signals) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2,
                           kill_started_signal(), ack_signal()})
    sigaddset(&blocked, signal);
  for (const int signal : more_signals) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  cgroup::declare_role(cgroup::Role::keeper);
  prctl(PR_SET_NAME, "ramify-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(S_IRWXG | S_IRWXO);
  return blocked;
}

int supervise_agent(const tree::net::BootstrapRequest& bootstrap, const ResourceResolver& resolve,
                    const std::optional<cgroup::Cgroup>& step_cgroup) {
  const sigset_t blocked = become_keeper();
  os::ignore_stray_signals();

  auto sandbox = StepSandbox::make(step_cgroup);
  if (!sandbox) return print_error(sandbox.error());
  const auto [status, killing_began] =
      wait_for_agent(fork_agent(bootstrap, *sandbox, resolve), blocked);
  if (WIFSIGNALED(status)) print_error({"the agent " + os::describe_wait_status(status)});

  const bool all_gone = clean_up(*sandbox, killing_began);
  return all_gone && WIFEXITED(status) ? WEXITSTATUS(status) : status::own_failure;
}

}  // namespace ramify::agent
