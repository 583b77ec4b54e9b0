#include "base/os/process_attributes.h"

#include <sys/stat.h>

#include <algorithm>
#include <csignal>

namespace ramify::os {
namespace {

constexpr int last_signal = 64;

std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

CpuSet narrowed_cpus() {
  CpuSet chosen = current_cpus();
  set_affinity(CpuSet({0, max_cpus}));
  if (current_cpus() == chosen) return {};
  set_affinity(chosen);
  return chosen;
}

}  // namespace

ProcessAttributes ProcessAttributes::capture() {
  ProcessAttributes attributes{.umask = ::umask(0), .limits = std::vector<rlimit>(RLIM_NLIMITS)};
  ::umask(*attributes.umask);
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    getrlimit(resource, &attributes.limits[resource]);
  }
  attributes.cpus = narrowed_cpus();

  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal <= last_signal; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) attributes.ignored_signals |= bit_of(signal);
    if (sigismember(&blocked, signal) == 1) attributes.blocked_signals |= bit_of(signal);
  }
  return attributes;
}

bool ProcessAttributes::ignores(int signal) const { return ignored_signals & bit_of(signal); }

void apply_signals(const ProcessAttributes& attributes) noexcept {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (int signal = 1; signal <= last_signal; ++signal) {
    std::signal(signal, attributes.ignores(signal) ? SIG_IGN : SIG_DFL);
    if (attributes.blocked_signals & bit_of(signal)) sigaddset(&blocked, signal);
  }
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

void apply_limits(const ProcessAttributes& attributes) noexcept {
  if (attributes.umask) umask(*attributes.umask);
  int resource = 0;
  for (const rlimit& wanted : attributes.limits) {
    if (rlimit here{}; wanted.rlim_cur <= wanted.rlim_max && setrlimit(resource, &wanted) != 0 &&
                       getrlimit(resource, &here) == 0) {
      here.rlim_cur = std::min(wanted.rlim_cur, here.rlim_max);
      setrlimit(resource, &here);
    }
    ++resource;
  }
}

rlim_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

}  // namespace ramify::os
