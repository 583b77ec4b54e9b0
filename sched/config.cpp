#include "sched/config.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "sched/config_entry.h"
#include "sched/retention.h"

namespace ramify::sched {
namespace {

constexpr std::size_t max_errors = 20;

// A NodeSet or DownNodes line. Its hosts are resolved only when all nodes are known.
struct NodeReference {
  Setting hosts;
  std::string detail;
};

// NONE and 0 keep every job.
std::optional<Duration> read_retention(ConfigEntry& globals) {
  const std::string text = globals.text("PurgeJobAfter", "none");
  const auto age = parse_retention(text);
  if (!age && lowercase(text) != "none")
    globals.error("PurgeJobAfter", "write a time like 12hours, 90days or 6months");
  return age == Duration() ? std::nullopt : age;
}

// Builds the nodes and partitions from the file's lines.
class ConfigReader {
 public:
  // Nodes and partitions depend on the global keys, wherever in the file those are.
  explicit ConfigReader(std::vector<ConfigLine> lines) {
    ConfigEntry globals(diagnostics_);
    for (ConfigLine& line : lines) take_globals(line, globals);
    cluster_ = read_cluster_partition(globals);
    settings_.max_array_size = globals.number("MaxArraySize", 0);
    if (const auto age = globals.number("MinJobAge", 0))
      settings_.min_job_age = std::chrono::seconds(*age);
    // In Slurm 0 stands for never. A year is as good, and needs no case of its own.
    if (const auto timeout = globals.number("SlurmdTimeout", 0, UINT16_MAX))
      settings_.slurmd_timeout =
          *timeout > 0 ? std::chrono::seconds(*timeout) : std::chrono::years(1);
    settings_.job_requeue = globals.number("JobRequeue", 0, 1) == 1U;
    settings_.max_batch_requeue =
        globals.number("MaxBatchRequeue", 0).value_or(settings_.max_batch_requeue);
    settings_.purge_job_after = read_retention(globals);
    settings_.stated = globals.obeyed();
    globals.classify_other_keys();
    for (const ConfigLine& line : lines) add(line);
  }

  Result<Config> finish(const std::filesystem::path& path, const FileReader& read) && {
    for (const auto& [hosts, reason] : down_) {
      for (const std::string& name : resolve(hosts)) {
        nodes_[defined_.at(lowercase(name)).first].out_of_service = reason;
      }
    }
    if (partitions_.empty()) partitions_.emplace_back(cluster_, Setting{.value = "ALL"});
    std::vector<Partition> partitions;
    for (auto& [partition, hosts] : partitions_) {
      partition.hosts = resolve(hosts);
      if (partition.hosts.empty() && !trim(hosts.value).empty() && !hosts.key.empty())
        diagnostics_.warn(hosts, "no node is in it");
      partitions.push_back(std::move(partition));
    }
    read_gres_conf(path.parent_path() / "gres.conf", read, nodes_, diagnostics_);

    std::vector<std::string>& errors = diagnostics_.errors;
    if (errors.size() > max_errors) {
      errors[max_errors] = fmt::format("and {} more", errors.size() - max_errors);
      errors.resize(max_errors + 1);
    }
    if (!errors.empty()) return fail("{}", fmt::join(errors, "\n"));
    if (nodes_.empty()) {
      return fail("{} defines no node. Add a line such as 'NodeName=n[1-4] CPUs=8'", path.native());
    }
    return Config{Inventory(std::move(nodes_), std::move(partitions), std::move(settings_)),
                  std::move(diagnostics_.ignored), std::move(diagnostics_.unknown),
                  std::move(diagnostics_.warnings)};
  }

 private:
  // Moves the global settings at the start of a line into `globals`.
  void take_globals(ConfigLine& line, ConfigEntry& globals) {
    static const std::set<std::string> heads{"nodename",  "partitionname", "nodeset",
                                             "downnodes", "frontendname",  "poweraction"};
    static const std::set<std::string> entry_keys{
        "cpus",           "sockets", "corespersocket", "gres",    "realmemory", "features",
        "threadspercore", "weight",  "nodes",          "maxtime", "default"};
    std::vector<Setting>& settings = line.settings;
    const auto head = std::ranges::find_if(
        settings, [](const Setting& setting) { return heads.contains(lowercase(setting.key)); });
    if (head == settings.begin()) return;
    if (entry_keys.contains(canonical_key(settings.front().key))) {
      diagnostics_.error(settings.front(),
                         "it belongs to a NodeName or PartitionName line. End the line "
                         "above with a backslash");
    } else {
      globals.extend({{settings.begin(), head}});
    }
    settings.erase(settings.begin(), head);
    // Other programs' keys have values with syntaxes of their own.
    if (settings.empty()) line.error.clear();
  }

  void add(const ConfigLine& line) {
    const std::string kind = line.settings.empty() ? "" : lowercase(line.settings.front().key);
    const bool is_default = !kind.empty() && lowercase(line.settings.front().value) == "default";
    if (kind == "nodename") {
      is_default ? node_defaults_.extend(line) : add_nodes(node_defaults_.with(line));
    } else if (kind == "partitionname") {
      is_default ? partition_defaults_.extend(line) : add_partition(partition_defaults_.with(line));
    } else if (kind == "nodeset") {
      ConfigEntry entry = ConfigEntry(diagnostics_).with(line);
      node_sets_[entry.text("nodeset")] = {entry.take("nodes"), entry.text("feature")};
    } else if (kind == "downnodes") {
      ConfigEntry entry = ConfigEntry(diagnostics_).with(line);
      down_.push_back({entry.take("downnodes"), entry.text("reason", "DownNodes names it")});
    } else if (!kind.empty()) {
      ConfigEntry(diagnostics_).with({{line.settings.front()}}).classify_other_keys();
    } else if (!line.error.empty()) {
      diagnostics_.errors.push_back(line.error);
    }
  }

  void add_nodes(ConfigEntry entry) {
    const Setting head = entry.take("nodename");
    const auto names = expand_hosts(head.value);
    if (!names) {
      diagnostics_.error(head, names.error().message);
      return;
    }
    if (names->empty()) diagnostics_.error(head, "it needs a name");
    if (nodes_.size() + names->size() > max_hosts) {
      diagnostics_.error(head, fmt::format("a cluster has at most {} nodes", max_hosts));
      return;
    }

    Node node = read_node(entry, cluster_.selection);
    auto addresses = read_aliases(entry, "nodehostname", names->size());
    if (auto exact = read_aliases(entry, "nodeaddr", names->size()); !exact.empty()) {
      addresses = exact;
    }
    entry.classify_other_keys();

    for (std::size_t i = 0; i < names->size(); ++i) {
      node.name = (*names)[i];
      node.address = addresses.empty() ? node.name : addresses[i];
      const auto [first, is_new] =
          defined_.try_emplace(lowercase(node.name), nodes_.size(), head.place);
      if (!is_new) {
        diagnostics_.error(
            head, fmt::format("{} is defined at {} already", node.name, first->second.second));
        return;
      }
      nodes_.push_back(node);
    }
  }

  std::vector<std::string> read_aliases(ConfigEntry& entry, std::string_view key,
                                        std::size_t count) {
    const Setting setting = entry.take(key);
    if (setting.value.empty()) return {};
    const bool is_ipv6 = setting.value.find_first_not_of("0123456789abcdefABCDEF:") == npos;
    auto names = is_ipv6 ? std::vector{setting.value} : expand_hosts(setting.value);
    if (names && names->size() == 1 && count > 1) {
      diagnostics_.warn(setting, fmt::format("all {} nodes are this one host", count));
      names->resize(count, std::string(names->front()));
    }
    if (names && names->size() >= count) return std::move(*names);
    diagnostics_.error(setting,
                       names ? fmt::format("it names {} for {}", count_of(names->size(), "host"),
                                           count_of(count, "node"))
                             : names.error().message);
    return {};
  }

  void add_partition(ConfigEntry entry) {
    const Setting head = entry.take("partitionname");
    const auto named_alike = [&](const auto& other) { return other.first.name == head.value; };
    if (head.value.empty()) diagnostics_.error(head, "it needs a name");
    if (std::ranges::any_of(partitions_, named_alike))
      diagnostics_.error(head, "it is defined twice");

    Partition partition = read_partition(entry, cluster_);
    if (partition.is_default) {
      for (auto& [earlier, hosts] : partitions_) earlier.is_default = false;
    }
    partitions_.emplace_back(std::move(partition), entry.take("nodes"));
    entry.classify_other_keys();
  }

  std::vector<std::string> resolve(const Setting& hosts) {
    std::set<std::string> groups_seen;
    std::vector<std::string> names;
    resolve(hosts, groups_seen, names);
    return names;
  }

  // Each NodeSet is expanded only once, so NodeSets may name each other, even in a cycle.
  void resolve(const Setting& hosts, std::set<std::string>& groups_seen,
               std::vector<std::string>& names) {
    if (trim(hosts.value).empty()) return;
    const auto add_if = [&](const auto& is_wanted) {
      for (const Node& node : nodes_) {
        if (is_wanted(node)) names.push_back(node.name);
      }
    };
    const auto listed = expand_hosts(hosts.value);
    if (!listed) {
      diagnostics_.error(hosts, listed.error().message);
      return;
    }
    for (const std::string& name : *listed) {
      if (defined_.contains(lowercase(name))) {
        names.push_back(name);
      } else if (lowercase(name) == "all") {
        if (groups_seen.insert("all").second) add_if([](const Node&) { return true; });
      } else if (const auto set = node_sets_.find(name); set != node_sets_.end()) {
        if (!groups_seen.insert(name).second) continue;
        resolve(set->second.hosts, groups_seen, names);
        add_if([&](const Node& node) {
          return std::ranges::count(node.features, set->second.detail);
        });
      } else {
        diagnostics_.error(hosts, fmt::format("no NodeName line defines {}", quote(name)));
        return;
      }
    }
  }

  Diagnostics diagnostics_;
  ConfigEntry node_defaults_{diagnostics_};
  ConfigEntry partition_defaults_{diagnostics_};
  Partition cluster_;  // What a partition is unless it says otherwise.
  ClusterSettings settings_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, std::pair<std::size_t, std::string>> defined_;  // Index, place.
  std::vector<std::pair<Partition, Setting>> partitions_;
  std::map<std::string, NodeReference> node_sets_;  // The detail is a feature.
  std::vector<NodeReference> down_;                 // The detail is the reason.
};

}  // namespace

Result<Config> read_config(const std::filesystem::path& path, const FileReader& read) {
  return read_config_lines(path, read).and_then([&](std::vector<ConfigLine> lines) {
    return ConfigReader(std::move(lines)).finish(path, read);
  });
}

std::string describe_hardware(const Node& node) {
  std::string line = fmt::format("CPUs={} ThreadsPerCore={}", node.cpus(), node.threads);
  if (node.total.memory != unlimited_memory) {
    line += fmt::format(" RealMemory={}", node.real_memory() / mebibyte);
  }
  if (node.total.gpus > 0) line += fmt::format(" Gres={}", node.format_gpus());
  if (!node.features.empty()) line += fmt::format(" Features={}", fmt::join(node.features, ","));
  return line;
}

}  // namespace ramify::sched
