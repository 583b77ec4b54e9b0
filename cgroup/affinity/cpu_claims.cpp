#include "cgroup/affinity/cpu_claims.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include "base/abstract_socket.h"
#include "base/duration.h"

namespace ramify::cgroup::affinity {
namespace {

// The lock is held for milliseconds, unless its owner is stopped. Claims are exclusive without it.
constexpr std::chrono::seconds lock_timeout{2};

// The lock's owner listens but never accepts, so a waiter that connects sees a hangup on release.
Fd take_lock() {
  const AbstractAddress name("ramify/cpu/turn");
  const auto deadline = Clock::now() + lock_timeout;
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    Fd socket = open_local_socket();
    if (name.bind_socket(socket) && listen(socket.get(), SOMAXCONN) == 0) return socket;
    if (errno != EADDRINUSE) break;
    if (name.connect_socket(socket)) {
      const auto left = std::chrono::ceil<Duration>(deadline - now);
      pollfd hangup{.fd = socket.get()};
      poll(&hangup, 1, static_cast<int>(left.count()));
    } else {
      sched_yield();  // The owner is about to listen, or has just released the lock.
    }
  }
  return {};
}

}  // namespace

Fd claim_name(std::string_view name) {
  Fd socket = open_local_socket();
  return socket && AbstractAddress(name).bind_socket(socket) ? std::move(socket) : Fd();
}

Result<CpuClaims> CpuClaims::claim_free(const CpuSet& wanted) {
  CpuClaims claims;
  claims.lock_ = take_lock();
  for (const Cpu cpu : wanted.members()) {
    if (Fd socket = claim_name(fmt::format("ramify/cpu/{}", number(cpu)))) {
      claims.held_.emplace(cpu, std::move(socket));
    } else if (errno == EADDRINUSE) {
      claims.refused_.insert(cpu);
    } else {
      const int error = errno;
      return fail("cannot open a socket to claim CPU {}: {}. {}", number(cpu), errno_text(error),
                  error == EMFILE ? "Raise 'ulimit -Hn' there" : "Run without binding");
    }
  }
  return claims;
}

void CpuClaims::keep(const CpuSet& cpus) {
  std::erase_if(held_, [&](const auto& claim) { return !cpus.contains(claim.first); });
  lock_ = Fd();
}

}  // namespace ramify::cgroup::affinity
