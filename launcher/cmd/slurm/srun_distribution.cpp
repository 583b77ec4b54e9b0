#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/srun_options.h"
#include "launcher/spec/host_names.h"

namespace ramify::cmd::slurm {
namespace {

// Whole planes go round the nodes as far as their CPUs allow, and every node keeps a task.
Counts distribute_planes(std::span<const spec::Node> hosts, std::uint32_t cpus_per_task,
                         std::uint32_t size) {
  Counts counts(hosts.size());
  std::uint32_t left = 0;
  for (const spec::Node& host : hosts) left += *host.slots;
  for (auto unserved = static_cast<std::uint32_t>(hosts.size()); left > 0;) {
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      if (counts[i] == 0) --unserved;
      const std::uint32_t room =
          std::max(*hosts[i].slots, hosts[i].cpus / std::max(cpus_per_task, 1U));
      const std::uint32_t plane = std::min({size, room - counts[i], left - unserved});
      counts[i] += plane;
      left -= plane;
    }
  }
  return counts;
}

}  // namespace

Result<Distribution> Distribution::parse(std::string_view text) {
  using Binding = proto::Binding;
  static const std::map<std::string_view, Kind> kinds{{"*", Kind::block},
                                                      {"", Kind::block},
                                                      {"block", Kind::block},
                                                      {"pack", Kind::block},
                                                      {"nopack", Kind::block},
                                                      {"cyclic", Kind::cyclic},
                                                      {"arbitrary", Kind::arbitrary},
                                                      {"hostfile", Kind::arbitrary}};
  static const std::map<std::string_view, Binding::Order> orders{{"*", Binding::BY_UNIT},
                                                                 {"block", Binding::PACKED},
                                                                 {"cyclic", Binding::SPREAD},
                                                                 {"fcyclic", Binding::SPREAD}};
  const std::string lower = lowercase(text);
  const auto levels = split(split(lower, ',').front(), ':');
  if (levels.front().starts_with("plane=")) {
    return parse_count(levels.front().substr(6), max_ranks).map([](std::uint32_t size) {
      return Distribution{Kind::plane, size};
    });
  }
  if (!kinds.contains(levels.front()) || (levels.size() > 1 && !orders.contains(levels[1]))) {
    return fail(
        "{} is none of block, cyclic, plane=SIZE and arbitrary, with perhaps :block or :cyclic",
        quote(text));
  }
  return Distribution{.kind = kinds.at(levels.front()),
                      .within_node = orders.at(levels.size() > 1 ? levels[1] : "*")};
}

std::vector<Layout::Block> Distribution::visits(std::span<const spec::Node> hosts,
                                                std::uint32_t cpus_per_task, Words order) const {
  if (kind == Kind::plane)
    return round_robin_blocks(distribute_planes(hosts, cpus_per_task, plane_size), plane_size);
  Counts counts;
  std::vector<std::string> names;
  for (const spec::Node& host : hosts) {
    names.push_back(host.name);
    counts.push_back(*host.slots);
  }
  if (kind != Kind::arbitrary)
    return round_robin_blocks(counts, kind == Kind::cyclic ? 1 : max_ranks);
  const spec::HostIndex index(names);
  std::vector<Layout::Block> each;
  for (const std::string& name : order)
    each.push_back({static_cast<std::uint32_t>(index.find(name).value_or(0)), 1});
  return each;
}

}  // namespace ramify::cmd::slurm
