#include <fmt/format.h>

#include "base/host_list.h"
#include "base/size.h"
#include "launcher/cmd/slurm/query.h"

namespace ramify::cmd::slurm {

FieldValues values_of(const ListedNode& node) {
  static const std::map<std::string, std::string> abbreviations{
      {"idle", "idle"},     {"mixed", "mix"},     {"allocated", "alloc"}, {"reserved", "resv"},
      {"draining", "drng"}, {"drained", "drain"}, {"down", "down"}};
  const std::string state = abbreviations.contains(node.state()) ? node.state() : "down";
  const std::uint32_t cores = node.cores() / node.sockets();
  const std::string gpus =
      fmt::format("gpu:{}{}{}", node.gpu_type(), node.gpu_type().empty() ? "" : ":", node.gpus());
  return {{"host", node.name()},
          {"address", node.address()},
          {"state", state},
          {"short_state", abbreviations.at(state)},
          {"reason", node.reason().empty() ? "none" : node.reason()},
          {"cpus", std::to_string(node.cores() * node.threads())},
          {"used_cpus", std::to_string((node.cores() - node.free_cores()) * node.threads())},
          {"sockets", std::to_string(node.sockets())},
          {"cores", std::to_string(cores)},
          {"threads", std::to_string(node.threads())},
          {"shape", fmt::format("{}:{}:{}", node.sockets(), cores, node.threads())},
          {"memory", std::to_string(std::max<std::uint64_t>(node.memory() / mebibyte, 1))},
          {"used_memory", std::to_string((node.memory() - node.free_memory()) / mebibyte)},
          {"unknown", "N/A"},
          {"unrecorded", "Unknown"},
          {"disk", "0"},
          {"weight", std::to_string(node.weight())},
          {"features", node.features().empty() ? "(null)" : join(node.features(), ",")},
          {"gres", node.gpus() > 0 ? gpus : "(null)"}};
}

FieldValues values_of(const proto::Listing::Partition& partition) {
  const Duration max_time(partition.max_time_ms());
  const Duration default_time(partition.default_time_ms());
  const bool is_capped = partition.max_nodes() < max_hosts;
  const std::string max_nodes = is_capped ? std::to_string(partition.max_nodes()) : "infinite";
  return {{"partition", partition.name()},
          {"starred_partition", partition.name() + (partition.is_default() ? "*" : "")},
          {"root_only", "no"},
          {"groups", "all"},
          {"is_default", partition.is_default() ? "YES" : "NO"},
          {"availability", partition.is_up() ? "up" : "down"},
          {"partition_state", partition.is_up() ? "UP" : "DOWN"},
          {"sharing", partition.exclusive() ? "EXCLUSIVE" : "NO"},
          {"limit", max_time.count() > 0 ? format_briefly(max_time) : "infinite"},
          {"long_limit", max_time.count() > 0 ? sched::format_time_limit(max_time) : "UNLIMITED"},
          {"default_time", default_time.count() > 0 ? format_briefly(default_time) : "n/a"},
          {"long_default_time",
           default_time.count() > 0 ? sched::format_time_limit(default_time) : "NONE"},
          {"min_nodes", std::to_string(partition.min_nodes())},
          {"max_nodes", is_capped ? max_nodes : "UNLIMITED"},
          {"job_size", fmt::format("{}-{}", partition.min_nodes(), max_nodes)}};
}

FieldValues totals_of(std::span<const ListedNode* const> nodes) {
  constexpr std::array<std::string_view, 4> in_service{"idle", "mixed", "allocated", "reserved"};
  enum Use { allocated, idle, other };
  std::array<std::uint64_t, 3> counts{};
  std::array<std::uint64_t, 3> cpus{};
  std::vector<std::string> names;
  for (const ListedNode* node : nodes) {
    const Use rest = std::ranges::count(in_service, node->state()) > 0 ? idle : other;
    ++counts.at(node->free_cores() < node->cores() ? allocated : rest);
    cpus[allocated] += std::uint64_t{node->cores() - node->free_cores()} * node->threads();
    cpus.at(rest) += std::uint64_t{node->free_cores()} * node->threads();
    names.push_back(node->name());
  }
  const std::uint64_t all_cpus = cpus[allocated] + cpus[idle] + cpus[other];
  return {{"nodes", fold_hosts(names)},
          {"node_count", std::to_string(nodes.size())},
          {"node_states", fmt::format("{}/{}", fmt::join(counts, "/"), nodes.size())},
          {"nodes_in_use", fmt::format("{}/{}", counts[allocated], counts[idle])},
          {"cpu_states", fmt::format("{}/{}", fmt::join(cpus, "/"), all_cpus)},
          {"all_cpus", std::to_string(all_cpus)}};
}

}  // namespace ramify::cmd::slurm
