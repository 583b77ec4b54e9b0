#include "pmi/pmix/server/world_cache.h"

#include <memory>
#include <set>

#include "pmi/pmix/info.h"
#include "pmi/pmix/server/registration.h"

namespace ramify::pmi::pmix::server {

void WorldCache::add(const proto::World& world) {
  if (find(world.name_space())) return;
  World decoded = World::decode(world);
  if (register_remote_world(decoded)) others_.emplace(world.name_space(), std::move(decoded));
}

void WorldCache::forget(Range hosts) {
  std::erase_if(others_, [&](const auto& entry) {
    const auto& [name_space, world] = entry;
    if (world.hosts_in_step() != hosts) return false;
    libpmix().deregister_nspace(pmix_process(name_space, Rank{}).nspace, nullptr, nullptr);
    return true;
  });
}

void WorldCache::resolve(const ProcSet& processes, const std::function<void()>& then) {
  const auto unknown = std::make_shared<std::set<std::string>>();
  for (const auto& [name_space, ranks] : processes.by_namespace()) {
    if (!find(name_space)) unknown->insert(name_space);
  }
  if (unknown->empty()) then();
  for (const std::string& name_space : std::set(*unknown)) {
    proto::LauncherRequest request;
    request.set_describe_world(name_space);
    rpc_.call(own_.local_ranks.front(), request, [=, this](const proto::LauncherReply& reply) {
      if (reply.has_world()) add(reply.world());
      unknown->erase(name_space);
      if (unknown->empty()) then();
    });
  }
}

const World* WorldCache::find(const std::string& name_space) const {
  if (name_space == own_.name_space) return &own_;
  const auto other = others_.find(name_space);
  return other == others_.end() ? nullptr : &other->second;
}

std::optional<WorldCache::Members> WorldCache::members(const ProcSet& processes) const {
  Members all;
  for (const auto& [name_space, named] : processes.by_namespace()) {
    const World* world = find(name_space);
    if (!world || !(named.listed - world->all_ranks()).empty()) return std::nullopt;
    const RankSet ranks = named.wildcard ? world->all_ranks() : named.listed;
    all.ranks |= world->in_step(ranks);
    all.hosts |= world->in_step(world->layout.hosts_of(ranks));
  }
  return all;
}

std::vector<std::string> WorldCache::name_spaces() const {
  std::vector<std::string> names{own_.name_space};
  for (const auto& [name_space, world] : others_) names.push_back(name_space);
  return names;
}

std::string WorldCache::host_name(HostId host) const {
  const World* home = &own_;
  for (const auto& [name_space, world] : others_) {
    if (HostSet(world.hosts_in_step()).contains(host)) home = &world;
  }
  return home->host_names.at(number(home->in_world(host)));
}

}  // namespace ramify::pmi::pmix::server
