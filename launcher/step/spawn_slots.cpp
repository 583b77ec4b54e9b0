#include "launcher/step/spawn_slots.h"

#include <algorithm>
#include <set>

#include "base/host_list.h"
#include "base/text.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/spec/hostfile.h"

namespace ramify::step {

SpawnSlots::SpawnSlots(const spec::StepSpec& request, std::string own_name)
    : hosts_(request.hosts_for_spawns()),
      oversubscribes_(request.oversubscribe),
      is_one_machine_(request.hosts_are_virtual),
      own_name_(std::move(own_name)),
      load_(hosts_.size()) {
  for (std::uint32_t i = 0; const spec::Node& host : hosts_)
    by_lowercase_name_.emplace(lowercase(host.name), i++);
}

// Programs pass on what MPI_Get_processor_name gave them, which may have a domain, or lack one.
std::optional<std::uint32_t> SpawnSlots::find(const std::string& name) const {
  const std::string wanted = lowercase(name);
  if (const auto host = by_lowercase_name_.find(wanted); host != by_lowercase_name_.end())
    return host->second;
  const bool is_here = spec::names_this_machine(name, own_name_);
  const auto host = std::ranges::find_if(hosts_, [&](const spec::Node& any) {
    const std::string known = lowercase(any.name);
    return known.starts_with(wanted + '.') || wanted.starts_with(known + '.') ||
           (is_here && (is_one_machine_ || spec::names_this_machine(known, own_name_)));
  });
  if (host == hosts_.end()) return std::nullopt;
  return static_cast<std::uint32_t>(host - hosts_.begin());
}

Result<SpawnSlots::Blocks> SpawnSlots::read_hosts(std::string_view list) const {
  spec::HostTable table;
  if (const Status added = table.add_list(list); !added)
    return fail("the info key 'host': {}", added.error().message);
  Blocks blocks;
  for (const auto& [entry, slots] : table.mentions()) {
    const std::string& name = table.hosts()[entry].name;
    const auto host = find(name);
    if (!host) {
      std::vector<std::string> names;
      std::ranges::transform(hosts_, std::back_inserter(names), &spec::Node::name);
      return fail("{} is not among the step's hosts, {}. Give it to the launcher too", quote(name),
                  fold_hosts(names));
    }
    blocks.push_back({*host, slots.value_or(1)});
  }
  return blocks;
}

Result<std::vector<SpawnSlots::SpawnApp>> SpawnSlots::read(
    const proto::LauncherRequest::Spawn& spawn) const {
  std::vector<SpawnApp> apps;
  for (const auto& program : spawn.programs()) {
    auto hosts = program.hosts().empty() ? Blocks() : read_hosts(program.hosts());
    if (!hosts) return fail(hosts.error());
    apps.push_back({program.ranks(), std::move(*hosts)});
  }
  return apps;
}

std::uint32_t SpawnSlots::free_on(std::uint32_t host, std::uint32_t load, bool stretching) const {
  const std::optional<std::uint32_t> slots = hosts_[host].slots;
  const std::uint32_t max_load =
      stretching && (!slots || oversubscribes_) ? max_ranks_per_host : slots.value_or(1);
  return max_load - std::min(max_load, load);
}

// Free slots come first: in order, or in turn if the hosts are named. Any surplus goes to the least
// loaded hosts that can stretch.
Result<Counts> SpawnSlots::distribute(const SpawnApp& app, const Counts& load) const {
  Blocks turn = app.hosts;
  for (std::uint32_t host = 0; app.hosts.empty() && host < hosts_.size(); ++host)
    turn.push_back({host, max_ranks_per_host});

  Counts counts(hosts_.size());
  std::uint32_t left = app.ranks;
  const auto room = [&](std::uint32_t host, bool stretching) {
    return free_on(host, load[host] + counts[host], stretching);
  };
  for (std::uint32_t before = 0; left > 0 && std::exchange(before, left) != left;) {
    for (const auto [host, width] : turn) {
      const std::uint32_t more = std::min({width, left, room(host, !app.hosts.empty())});
      counts[host] += more;
      left -= more;
    }
  }

  std::set<std::pair<std::uint32_t, std::uint32_t>> by_load;
  for (const auto [host, width] : turn) by_load.emplace(load[host] + counts[host], host);
  while (left > 0 && !by_load.empty()) {
    const auto [ranks, host] = by_load.extract(by_load.begin()).value();
    if (room(host, true) == 0) continue;
    ++counts[host];
    --left;
    by_load.emplace(ranks + 1, host);
  }
  if (left == 0) return counts;
  return fail(
      "{} to spawn, but {} free{}. Start the step with more slots than ranks, or with "
      "--oversubscribe",
      count_of(app.ranks, "rank"), count_of(app.ranks - left, "slot"),
      app.hosts.empty() ? "" : " on the hosts that were named");
}

Result<SpawnSlots::Blocks> SpawnSlots::assign(const std::vector<SpawnApp>& apps) const {
  // Those that name their hosts choose first, though the ranks keep the programs' order.
  std::vector<Blocks> by_program(apps.size());
  Counts load = load_;
  for (const bool names_hosts : {true, false}) {
    for (std::size_t i = 0; i < apps.size(); ++i) {
      if (apps[i].hosts.empty() == names_hosts) continue;
      auto counts = distribute(apps[i], load);
      if (!counts) return fail(counts.error());
      const auto add_block = [&](std::uint32_t host) {
        const std::uint32_t ranks = std::exchange((*counts)[host], 0);
        if (ranks > 0) by_program[i].push_back({host, ranks});
        load[host] += ranks;
      };
      for (const auto [host, width] : apps[i].hosts) add_block(host);
      for (std::uint32_t host = 0; host < hosts_.size(); ++host) add_block(host);
    }
  }
  Blocks all;
  for (const Blocks& blocks : by_program) std::ranges::copy(blocks, std::back_inserter(all));
  return all;
}

void SpawnSlots::change_load(
    const pmi::World& world,
    const std::function<std::uint32_t(std::uint32_t, std::uint32_t)>& change) {
  const Counts counts = world.layout.counts();
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (const auto host = find(world.host_names[i])) load_[*host] = change(load_[*host], counts[i]);
  }
}

std::uint32_t SpawnSlots::heaviest_load(const pmi::World& world) const {
  if (is_one_machine_) return static_cast<std::uint32_t>(total_of(load_));
  std::uint32_t max_load = 0;
  for (const std::string& name : world.host_names)
    max_load = std::max(max_load, load_[find(name).value()]);
  return max_load;
}

}  // namespace ramify::step
