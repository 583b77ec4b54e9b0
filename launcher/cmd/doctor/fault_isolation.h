#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/test_run.h"

// Finds the hosts at fault when hosts that work alone fail together.
namespace ramify::cmd::doctor {

struct FaultIsolation {
  enum class Kind {
    one_host,  // One host fails with others, which work with each other.
    pair,      // These two fail together, and with no other host that was tried.
    any_two,
    group,  // No pair was found to fail. The number of hosts may be the cause.
  };

  Kind kind;
  HostNames blamed;
  HostNames failing_set;  // The fewest hosts that were seen to fail together.
};

// `hosts` are two or more, and known to fail together. Calls `fails` a logarithmic number of times.
FaultIsolation isolate_fault(const HostNames& hosts,
                             const std::function<bool(const HostNames&)>& fails);

// In the network layer, each host connects to this many of the hosts after it, in a ring.
inline constexpr std::size_t max_hosts_dialled = 128;
// The network probe reports each failed connection as a line of this key, then "RANK=CAUSE".
inline constexpr std::string_view failed_connection_key = "failed_connection.";

// A connection that one host could not make to another. Hosts are given by their indexes.
struct FailedConnection {
  std::size_t from;
  std::size_t to;
  std::string cause;
};

struct ConnectivityFault {
  FaultIsolation isolation;
  std::string cause;
  bool is_one_way =
      false;  // Only the connection from the first of failing_set to the second fails.
};

// Groups the failures into as few faults as cover them. Each host has tried `dialled` others.
std::vector<ConnectivityFault> explain_failed_connections(
    const HostNames& hosts, std::span<const FailedConnection> connections, std::size_t dialled);

}  // namespace ramify::cmd::doctor
