#include "cgroup/affinity/cpu_claims.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <chrono>

#include "base/abstract_socket.h"

namespace ramify::cgroup::affinity {
namespace {

// A turn lasts milliseconds, unless its holder has been stopped. Claims are exclusive even without.
constexpr std::chrono::seconds lock_timeout{2};

// The holder listens but never accepts, and so whoever calls it hears when it lets go.
Fd take_lock() {
  using std::chrono::steady_clock;
  const AbstractAddress name("ramify/cpu/turn");
  const auto deadline = steady_clock::now() + lock_timeout;
  for (auto now = steady_clock::now(); now < deadline; now = steady_clock::now()) {
    Fd socket = open_local_socket();
    if (name.bind_socket(socket) && listen(socket.get(), SOMAXCONN) == 0) return socket;
    if (errno != EADDRINUSE) break;
    if (name.connect_socket(socket)) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
      pollfd hangup{.fd = socket.get()};
      poll(&hangup, 1, static_cast<int>(left.count()));
    } else {
      sched_yield();  // The holder is about to listen, or has just left.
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
