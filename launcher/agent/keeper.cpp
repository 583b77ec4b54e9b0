#include "launcher/agent/keeper.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/duration.h"
#include "base/fd.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "launcher/agent/agent.h"

namespace ramify::agent {
namespace {

constexpr std::chrono::seconds nested_keeper_timeout{2};
constexpr std::chrono::seconds kill_timeout{3};
constexpr std::chrono::seconds ack_timeout{2};
constexpr Duration poll_interval{100};
constexpr Duration min_kill_timeout{200};

// From the agent to its keeper.
int kill_started_signal() { return SIGRTMIN; }
int ack_signal() { return SIGRTMIN + 1; }

// Returns whether any child is left.
bool reap_children() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return reaped == 0;
}

// Whatever is orphaned below us becomes our child. Keepers among the processes, of virtual hosts or
// nested launches, are given time to clean up after themselves.
//
// A process that cannot be killed passes from keeper to keeper. If each waited for it anew, their
// parents would lose patience and kill them before they had removed anything.
void kill_descendants(TimePoint killing_began) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  const TimePoint start = Clock::now();
  TimePoint deadline = std::max(killing_began + kill_timeout, start + min_kill_timeout);
  while (reap_children() && Clock::now() < deadline) {
    const bool patient = Clock::now() < start + nested_keeper_timeout;
    for (const cgroup::Process& process : cgroup::ProcessTable().descendants_of(getpid())) {
      const bool spared = patient && process.name == keeper_name;
      kill(process.pid, spared ? SIGTERM : SIGKILL);
      if (spared) deadline = std::max(deadline, Clock::now() + min_kill_timeout);
    }
    // A grandchild can become ours with no signal to say so.
    const timespec poll_timeout{.tv_nsec = 50'000'000};
    sigtimedwait(&child_ended, nullptr, &poll_timeout);
  }
}

struct AgentEnd {
  int status;
  TimePoint killing_began;
};

// An agent that responds to SIGTERM may take as long as its ranks' grace. One that does not is
// left to the sweep. Its silence is counted in looks, so that time spent stopped does not count.
AgentEnd wait_for(pid_t agent, const sigset_t& blocked) {
  const timespec poll_timeout{.tv_nsec = std::chrono::nanoseconds(poll_interval).count()};
  std::optional<TimePoint> killing_began;
  bool awaits_ack = false;
  Duration silence{};
  for (;;) {
    const int signal = sigtimedwait(&blocked, nullptr, awaits_ack ? &poll_timeout : nullptr);
    if (signal == kill_started_signal() && !killing_began) killing_began = Clock::now();
    if (signal == ack_signal()) awaits_ack = false;
    if (signal == SIGTERM) {
      if (!std::exchange(awaits_ack, true)) silence = {};
      kill(agent, SIGTERM);
      kill(agent, SIGCONT);
    }
    if (signal < 0 && awaits_ack) silence += poll_interval;
    if (silence >= ack_timeout) {
      kill(agent, SIGKILL);
      return {W_EXITCODE(0, SIGKILL), killing_began.value_or(Clock::now() - silence)};
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == agent) return {status, killing_began.value_or(Clock::now())};
    }
  }
}

// The link may be these two, and the parent must see it close when the agent dies.
tree::net::Duplex take_starter_pipe() {
  tree::net::Duplex pipe{duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO)};
  const Fd null = open_null();
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  return pipe;
}

pid_t fork_agent(const tree::net::BootstrapRequest& bootstrap, StepSandbox& sandbox,
                 const PlanEditor& amend) {
  tree::net::Duplex pipe = take_starter_pipe();
  const pid_t pid = checked(fork(), "cannot fork the agent");
  if (pid == 0) run_agent(std::move(pipe), bootstrap, sandbox, amend);
  return pid;
}

}  // namespace

void notify_kill_started(pid_t keeper) {
  if (getppid() == keeper) kill(keeper, kill_started_signal());
}

void ack_sigterm(pid_t keeper) {
  if (getppid() == keeper) kill(keeper, ack_signal());
}

bool clean_up(StepSandbox& sandbox, TimePoint killing_began) {
  kill_descendants(killing_began);
  sandbox.remove();
  return !reap_children();
}

int run_keeper() {
  if (isatty(STDIN_FILENO)) return print_error({"'ramify agent' is for Ramify's own use"});
  const auto bootstrap = tree::net::read_bootstrap_request(STDIN_FILENO);
  return bootstrap ? supervise_agent(*bootstrap) : print_error(bootstrap.error());
}

sigset_t become_keeper() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2}) {
    sigaddset(&blocked, signal);
  }
  sigaddset(&blocked, kill_started_signal());
  sigaddset(&blocked, ack_signal());
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_NAME, keeper_name.data());
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(S_IRWXG | S_IRWXO);
  return blocked;
}

int supervise_agent(const tree::net::BootstrapRequest& bootstrap, const PlanEditor& amend) {
  const sigset_t blocked = become_keeper();
  os::ignore_stray_signals();

  auto sandbox = StepSandbox::make();
  if (!sandbox) return print_error(sandbox.error());
  const auto [status, killing_began] = wait_for(fork_agent(bootstrap, *sandbox, amend), blocked);
  if (WIFSIGNALED(status)) print_error({"the agent " + os::describe_wait_status(status)});

  const bool all_gone = clean_up(*sandbox, killing_began);
  return all_gone && WIFEXITED(status) ? WEXITSTATUS(status) : status::own_failure;
}

}  // namespace ramify::agent
