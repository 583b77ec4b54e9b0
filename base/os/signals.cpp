#include "base/os/signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/error.h"

namespace ramify::os {
namespace {

Fd make_signalfd(std::span<const int> wanted) {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the kernel discards children's statuses.
  std::signal(SIGPIPE, SIG_IGN);  // For these two, the write's own error says more.
  std::signal(SIGXFSZ, SIG_IGN);

  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  for (const int signal : wanted) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Fd(checked(signalfd(-1, &set, SFD_CLOEXEC), "cannot make a signalfd"));
}

}  // namespace

void ignore_stray_signals() {
  for (const int signal : {SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGIO, SIGPWR, SIGXCPU}) {
    std::signal(signal, SIG_IGN);
  }
}

Signals::Signals(EventLoop& loop, std::span<const int> wanted, std::function<void(int)> on_signal)
    : watch_(loop, make_signalfd(wanted)), on_signal_(std::move(on_signal)) {
  watch_.when_readable([this] { read_signals(); });
}

void Signals::die_if_interrupted() const {
  if (!interrupted_by_terminal_) return;
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_UNBLOCK, &interrupt, nullptr);
  raise(SIGINT);
}

void Signals::read_signals() {
  for (signalfd_siginfo info{}; read(watch_.fd(), &info, sizeof info) > 0;) {
    last_was_from_terminal_ = info.ssi_code == SI_KERNEL;
    if (info.ssi_signo == SIGINT && last_was_from_terminal_) interrupted_by_terminal_ = true;
    info.ssi_signo == SIGCHLD ? reap() : on_signal_(static_cast<int>(info.ssi_signo));
  }
  watch_.when_readable([this] { read_signals(); });
}

void Signals::reap() {
  for (;;) {
    siginfo_t dead{};
    if (waitid(P_ALL, 0, &dead, WEXITED | WNOHANG | WNOWAIT) != 0 || dead.si_pid == 0) return;
    const auto child = children_.extract(dead.si_pid);
    const pid_t group = child ? 0 : getpgid(dead.si_pid);  // Known only until it is reaped.
    int status = 0;
    rusage usage{};
    wait4(dead.si_pid, &status, 0, &usage);
    if (child) {
      child.mapped()(status, usage);
    } else if (orphan_exited_) {
      orphan_exited_(group, usage);
    }
  }
}

}  // namespace ramify::os
