#include "launcher/cmd/foreground_command.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "cgroup/process_set.h"
#include "cgroup/termination.h"

namespace ramify::cmd {
namespace {

constexpr std::array relayed_signals{SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};

std::vector<cgroup::Process> descendants() {
  return cgroup::ProcessTable().descendants_of(getpid());
}

}  // namespace

ForegroundCommand::ForegroundCommand(EventLoop& loop, spec::InvocationContext context)
    : loop_(loop),
      context_(std::move(context)),
      signals_(loop, relayed_signals,
               [this](int signal) {
                 // A signal from the terminal has reached the command already.
                 if (pid_ && !signals_.last_was_from_terminal()) kill(*pid_, signal);
               }),
      grace_(loop) {}

StepResult ForegroundCommand::run(std::span<const std::string> command) {
  const auto pid = os::spawn({.command = command,
                              .search_path = search_path_of(context_.environment),
                              .environment = to_envp(context_.environment).data(),
                              .standard_streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                              .attributes = context_.attributes,
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGHUP});
  if (!pid) {
    const std::string why =
        fmt::format("{}: {}", quote(command.front()), errno_text(pid.error().error));
    print_error({"cannot start " + why});
    return {.status = pid.error().error == ENOENT ? status::not_found : status::cannot_run,
            .reason = EndReason::not_started,
            .error = pid.error().error,
            .detail = why};
  }

  pid_ = *pid;
  int wait_status = 0;
  signals_.on_exit(*pid, [&](int status, const rusage&) {
    wait_status = status;
    pid_.reset();
    loop_.stop();
  });
  signals_.on_orphan_exit([this](pid_t, const rusage&) { loop_.stop(); });
  while (pid_ || (grace_.pending() && !descendants().empty())) loop_.run();
  return {.status = os::status_of(wait_status),
          .message = os::describe_wait_status(wait_status),
          .reason = WIFSIGNALED(wait_status) ? EndReason::signaled : EndReason::exited};
}

void ForegroundCommand::end() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  cgroup::terminate_all(descendants());
  grace_.after(default_grace, [this] {
    cgroup::signal_all(descendants(), SIGKILL);
    loop_.stop();
  });
}

}  // namespace ramify::cmd
