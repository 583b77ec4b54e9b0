#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pmi/pmix/workarounds/protocol.h"
#include "pmi/world.h"

namespace ramify::pmi::pmix::workarounds {

// The value of PMIX_LOCAL_PEERS.
std::string local_peers(const World& world, HostId host);

// Answers a client's questions about which ranks a node has. MPICH asks this for every node, and
// Open MPI for none.
//
// For every release of libpmix. It can answer only for nodes that were registered, and it copies
// all of those into every client as it starts.
class NodeResolver {
 public:
  explicit NodeResolver(const World& world) : world_(world) {}

  // Each reads the part of a request after its command, and returns the reply. It returns none if
  // the request is about something else, which libpmix must answer.
  std::optional<std::string> resolve_nodes(Reader request, Writer reply) const;
  std::optional<std::string> resolve_peers(Reader request, Writer reply);
  // Before 5.0.7, clients resolve peers with a get of PMIX_LOCAL_PEERS.
  std::optional<std::string> get(Reader request, Writer reply);

 private:
  bool is_ours(std::string_view name_space) const;
  std::optional<HostId> host_named(std::string_view name);

  const World& world_;
  std::unordered_map<std::string_view, HostId> hosts_;  // Filled when first needed.
};

}  // namespace ramify::pmi::pmix::workarounds
