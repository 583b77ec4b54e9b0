#include "pmi/pmix_worlds.h"

#include <memory>
#include <set>

#include "pmi/pmix_info.h"
#include "pmi/pmix_job.h"

namespace ramify::pmi {

void PmixWorlds::learn(const wire::World& world) {
  if (find(world.name_space())) return;
  World decoded = World::decode(world);
  if (register_world(decoded)) others_.emplace(world.name_space(), std::move(decoded));
}

void PmixWorlds::forget(Range hosts) {
  std::erase_if(others_, [&](const auto& entry) {
    const auto& [name_space, world] = entry;
    if (world.hosts_in_step() != hosts) return false;
    libpmix().deregister_nspace(pmix_process(name_space, Rank{}).nspace, nullptr, nullptr);
    return true;
  });
}

void PmixWorlds::meet(const PmixMembers& processes, const std::function<void()>& then) {
  const auto strangers = std::make_shared<std::set<std::string>>();
  for (const auto& [name_space, ranks] : processes.by_namespace()) {
    if (!find(name_space)) strangers->insert(name_space);
  }
  if (strangers->empty()) then();
  for (const std::string& name_space : std::set(*strangers)) {
    wire::Errand errand;
    errand.set_describe(name_space);
    errands_.run(job_.local_ranks.front(), errand, [=, this](const wire::Outcome& outcome) {
      if (outcome.has_world()) learn(outcome.world());
      strangers->erase(name_space);
      if (strangers->empty()) then();
    });
  }
}

const World* PmixWorlds::find(const std::string& name_space) const {
  if (name_space == job_.name_space) return &job_;
  const auto other = others_.find(name_space);
  return other == others_.end() ? nullptr : &other->second;
}

std::optional<PmixWorlds::Members> PmixWorlds::members(const PmixMembers& processes) const {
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

std::vector<std::string> PmixWorlds::name_spaces() const {
  std::vector<std::string> names{job_.name_space};
  for (const auto& [name_space, world] : others_) names.push_back(name_space);
  return names;
}

std::string PmixWorlds::host_name(HostId host) const {
  const World* home = &job_;
  for (const auto& [name_space, world] : others_) {
    if (HostSet(world.hosts_in_step()).contains(host)) home = &world;
  }
  return home->host_names.at(number(home->in_world(host)));
}

}  // namespace ramify::pmi
