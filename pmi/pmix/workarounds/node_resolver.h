#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pmi/pmix/workarounds/protocol.h"
#include "pmi/world.h"

namespace ramify::pmi::pmix::workarounds {

// The values of PMIX_NODE_LIST and PMIX_LOCAL_PEERS.
std::string node_list(const World& world);
std::string local_peers(const World& world, HostId host);

// Tells a client which ranks a node has. MPICH asks that of every node, and Open MPI of none.
// Registered with libpmix, the answers would be copied into every client as it starts.
class NodeResolver {
 public:
  explicit NodeResolver(const World& world) : world_(world) {}

  // Each reads a request from after its command, and returns the reply. Nothing means that the
  // request is about something else, and is libpmix's to answer.
  std::optional<std::string> resolve_nodes(Reader request, Writer reply) const;
  std::optional<std::string> resolve_peers(Reader request, Writer reply);
  // Before 5.0.7, clients resolve peers by getting them.
  std::optional<std::string> get(Reader request, Writer reply);

 private:
  bool is_ours(std::string_view name_space) const;
  std::optional<HostId> host_named(std::string_view name);

  const World& world_;
  std::unordered_map<std::string_view, HostId> hosts_;  // Filled when first needed.
};

}  // namespace ramify::pmi::pmix::workarounds
