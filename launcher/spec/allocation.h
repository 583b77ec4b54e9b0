#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/duration.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/remote_shell.h"

namespace ramify::spec {

inline constexpr std::uint32_t max_virtual_hosts = 1024;

// One machine, and what a step has of it. A count of 0 means that the provider does not know.
struct Node {
  std::string name;
  std::optional<std::uint32_t> slots;  // Room for ranks. Unset: one, or as many as are needed.
  std::string address;                 // For the remote shell, if the name will not do.
  std::uint32_t cpus = 0;
  std::uint32_t gpus = 0;
  proto::ResourceSet resources;  // The memory limit and, in a cluster, which CPUs and GPUs.
  std::uint32_t component = 0;   // Of a heterogeneous job.

  std::optional<proto::NodeEndpoint> endpoint;  // Its node daemon or Slurm proxy.
  std::optional<proto::NodeEndpoint> standby;   // Its standby agent, in a step that may restart.
  bool is_this_machine = false;

  // A hostfile or a rankfile may give these.
  std::uint16_t ssh_port = 0;
  std::vector<std::string> variables;     // NAME=VALUE, for the ranks on this host.
  std::optional<proto::Binding> binding;  // For the ranks that the step starts with.
};

// The hosts that a provider has given a step, and the way onto them.
struct Allocation {
  std::vector<Node> nodes;             // Each is named once.
  std::vector<Node> spawn_nodes;       // Where spawned ranks may run, if that differs from `nodes`.
  std::vector<Node> spares;            // They replace nodes that fail, and are in neither list.
  bool is_virtual = false;             // This machine plays them all.
  std::optional<Duration> time_limit;  // For the launcher to enforce, where no node daemon does.
  Duration link_timeout = std::chrono::seconds(20);  // For a step that sets none.
  std::vector<std::string> variables;  // NAME=VALUE, which describe the allocation to its ranks.

  // With a credential, agents start through the nodes' endpoints. Otherwise the shell starts them.
  std::optional<proto::StepCredential> credential;
  RemoteShell remote_shell;
  std::string standby_secret;

  const std::vector<Node>& nodes_for_spawns() const {
    return spawn_nodes.empty() ? nodes : spawn_nodes;
  }
};

inline std::vector<std::string> names_of(std::span<const Node> nodes) {
  std::vector<std::string> names(nodes.size());
  std::ranges::transform(nodes, names.begin(), &Node::name);
  return names;
}

}  // namespace ramify::spec
