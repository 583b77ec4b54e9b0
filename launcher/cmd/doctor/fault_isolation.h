#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

// Whom to blame when hosts that work alone fail together.
namespace ramify::cmd::doctor {

using HostNames = std::vector<std::string>;

struct FaultIsolation {
  enum class Kind {
    one_host,  // It fails with others, which work with each other.
    pair,      // These two fail together, and with no other host that was tried.
    any_two,
    group,  // No pair was found to fail. It may be a matter of size.
  };

  Kind kind;
  HostNames blamed;
  HostNames failing_set;  // The fewest hosts that were seen to fail together.
};

// `hosts` are two or more, and known to fail together. Calls `fails` a logarithmic number of times.
FaultIsolation isolate_fault(const HostNames& hosts,
                             const std::function<bool(const HostNames&)>& fails);

// In the network layer each host dials so many of those that follow it, in a ring.
inline constexpr std::size_t max_hosts_dialled = 128;
// How its ranks tell of a failure, before "RANK (HOST): CAUSE".
inline constexpr std::string_view failed_connection_prefix = "cannot connect to rank ";

// A connection that one host could not make to another. They are given by their indexes.
struct FailedConnection {
  std::size_t from;
  std::size_t to;
  std::string cause;
};

struct ConnectivityFault {
  FaultIsolation isolation;
  std::string cause;
  bool is_one_way = false;  // The first witness cannot connect to the second.
};

// The fewest statements that cover all the breaks, where each host has dialled `dialled` others.
std::vector<ConnectivityFault> explain_failed_connections(
    const HostNames& hosts, std::span<const FailedConnection> connections, std::size_t dialled);

}  // namespace ramify::cmd::doctor
