#include "pmi/pmix/workarounds/node_resolver.h"

#include <pmix_common.h>

#include <ranges>

#include "base/text.h"

namespace ramify::pmi::pmix::workarounds {
namespace {

// A client that asks for one node's peers will ask for the next, and caches all that it is sent.
constexpr std::uint32_t nodes_per_reply = 256;

void write_node(Writer& out, const World& world, HostId host) {
  out.one().string(PMIX_NODE_INFO_ARRAY).type(PMIX_DATA_ARRAY).type(PMIX_INFO).size(3);
  out.info(PMIX_NODEID, PMIX_UINT32).uint32(number(world.in_step(host)));
  out.info(PMIX_HOSTNAME, PMIX_STRING).string(world.host_names[number(host)]);
  out.info(PMIX_LOCAL_PEERS, PMIX_STRING).string(local_peers(world, host));
}

}  // namespace

std::string local_peers(const World& world, HostId host) {
  const std::vector<Rank> ranks = world.layout.ranks_on(host).members();
  return join(std::views::transform(ranks, number<Rank>), ",");
}

bool NodeResolver::is_ours(std::string_view name_space) const {
  return name_space.empty() || name_space == world_.name_space;
}

std::optional<HostId> NodeResolver::host_named(std::string_view name) {
  if (hosts_.empty()) {
    for (const HostId host : world_.all_hosts().members())
      hosts_.emplace(world_.host_names[number(host)], host);
  }
  const auto found = hosts_.find(name);
  return found == hosts_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> NodeResolver::resolve_nodes(Reader request, Writer reply) const {
  if (!is_ours(request.one().string()) || !request.good()) return std::nullopt;
  return reply.one().int32(PMIX_SUCCESS).one().string(join(world_.host_names, ",")).bytes();
}

std::optional<std::string> NodeResolver::resolve_peers(Reader request, Writer reply) {
  const auto host = host_named(request.one().string());
  if (!is_ours(request.one().string()) || !request.good() || !host) return std::nullopt;
  const std::vector<Rank> ranks = world_.layout.ranks_on(*host).members();
  reply.one().int32(PMIX_SUCCESS).one().size(ranks.size()).array(ranks.size());
  for (const Rank rank : ranks) reply.process(world_.name_space, number(rank));
  return reply.bytes();
}

std::optional<std::string> NodeResolver::get(Reader request, Writer reply) {
  if (request.one().string() != world_.name_space) return std::nullopt;
  const std::uint32_t rank = request.one().uint32();
  if (rank != PMIX_RANK_UNDEF && rank != PMIX_RANK_WILDCARD) return std::nullopt;
  const std::string key = Writer(reply).one().string(PMIX_LOCAL_PEERS).bytes();
  if (!request.rest().ends_with(key) || request.find_info(PMIX_HOSTNAME) != PMIX_STRING)
    return std::nullopt;
  const auto first = host_named(request.string());
  if (!first) return std::nullopt;

  Writer nodes = reply;
  nodes.one().process(world_.name_space, PMIX_RANK_WILDCARD);
  const std::uint32_t end = std::min(number(*first) + nodes_per_reply, world_.layout.host_count());
  for (const HostId host : HostSet({number(*first), end}).members())
    write_node(nodes, world_, host);
  reply.one().int32(PMIX_SUCCESS);
  return reply.one().size(nodes.bytes().size()).raw(nodes.bytes()).bytes();
}

}  // namespace ramify::pmi::pmix::workarounds
