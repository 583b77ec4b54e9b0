#include "sched/config.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

constexpr std::size_t max_errors = 20;
constexpr std::uint32_t max_node_cpus = 65'535;

// The errors and warnings of a configuration file. Reading goes on after an error, so that one run
// reports them all.
struct Diagnostics {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<Setting> ignored;
  std::set<std::string> seen;  // Keeps a DEFAULT line's errors from being repeated.

  void error(const Setting& setting, std::string_view what) { add(errors, setting, what); }
  void warn(const Setting& setting, std::string_view what) { add(warnings, setting, what); }
  void add(std::vector<std::string>& list, const Setting& setting, std::string_view what) {
    const auto text =
        fmt::format("{}: {}={}: {}", setting.place, setting.key, quote(setting.value), what);
    if (seen.insert(text).second) list.push_back(text);
  }
};

// Returns the key in lower case, with an alias replaced by the main spelling.
std::string canonical_key(std::string_view key) {
  static const std::map<std::string, std::string> synonyms{
      {"feature", "features"}, {"procs", "cpus"}, {"shared", "oversubscribe"}};
  const auto synonym = synonyms.find(lowercase(key));
  return synonym == synonyms.end() ? lowercase(key) : synonym->second;
}

// The settings of one node or partition, over its defaults. Each getter takes a canonical key, and
// returns nothing if the key is absent or its value is wrong.
class ConfigEntry {
 public:
  explicit ConfigEntry(Diagnostics& diagnostics) : diagnostics_(&diagnostics) {}

  void extend(const ConfigLine& line) {
    std::set<std::string> keys;
    for (const Setting& setting : line.settings) {
      if (!keys.insert(canonical_key(setting.key)).second)
        diagnostics_->warn(setting, "it replaces one before it on the line");
      if (setting.value.starts_with("“") || setting.value.starts_with("‘"))
        diagnostics_->error(setting, "these quotes are curly. Write \" in their place");
      settings_[canonical_key(setting.key)] = setting;
    }
    if (!line.error.empty()) diagnostics_->errors.push_back(line.error);
  }

  ConfigEntry with(const ConfigLine& line) const {
    ConfigEntry entry = *this;
    entry.extend(line);
    return entry;
  }

  Setting peek(std::string_view key) const {
    const auto found = settings_.find(canonical_key(key));
    return found == settings_.end() ? Setting() : found->second;
  }

  Setting take(std::string_view key) {
    asked_.insert(canonical_key(key));
    return peek(key);
  }

  std::string text(std::string_view key, const std::string& fallback = "") {
    const Setting setting = take(key);
    return setting.value.empty() ? fallback : setting.value;
  }

  std::string choice(std::string_view key, std::initializer_list<std::string_view> choices) {
    std::string value = lowercase(text(key));
    if (value.empty() || std::ranges::count(choices, value) > 0) return value;
    diagnostics_->error(peek(key), "it must be one of " + join(choices, ", "));
    return "";
  }

  bool yes(std::string_view key) {
    const std::string value = choice(key, {"yes", "no", "true", "false", "1", "0"});
    return value == "yes" || value == "true" || value == "1";
  }

  TimeLimit time_limit(std::string_view key) {
    const Setting setting = take(key);
    if (is_absent(setting) || lowercase(setting.value) == "none") return std::nullopt;
    const auto limit = parse_time_limit(setting.value);
    if (!limit) diagnostics_->error(setting, "write a time like 90 (minutes), 1:30:00 or 2-12");
    return limit.value_or(std::nullopt);
  }

  std::optional<std::uint64_t> size(std::string_view key) {
    const Setting setting = take(key);
    if (is_absent(setting)) return std::nullopt;
    const auto bytes = parse_size(setting.value);
    if (!bytes) diagnostics_->error(setting, "write a number of megabytes, or a size like 64G");
    return bytes.value_or(0) > 0 ? std::optional(*bytes) : std::nullopt;
  }

  std::optional<std::uint32_t> number(
      std::string_view key, std::uint32_t min,
      std::uint32_t max = std::numeric_limits<std::uint32_t>::max()) {
    const Setting setting = take(key);
    if (is_absent(setting)) return std::nullopt;
    const auto value = parse_number<std::uint32_t>(setting.value);
    if (value >= min && value <= max) return value;
    diagnostics_->error(setting, fmt::format("it must be a number from {} to {}", min, max));
    return std::nullopt;
  }

  // Records the keys that no getter has asked for.
  void record_ignored_keys() {
    for (const auto& [key, setting] : settings_) {
      if (asked_.contains(key) || !diagnostics_->seen.insert(key).second) continue;
      diagnostics_->ignored.push_back(setting);
      if (const auto meant = suggest_spelling(key, usual_keys); meant && lowercase(*meant) != key) {
        diagnostics_->warn(setting, fmt::format("it is ignored. Did you mean {}?", *meant));
      }
    }
  }

 private:
  static constexpr auto usual_keys = std::to_array<std::string_view>(
      {"NodeName",     "NodeAddr",        "NodeHostname",   "CPUs",
       "Sockets",      "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore",
       "RealMemory",   "Features",        "Gres",           "Weight",
       "State",        "PartitionName",   "Nodes",          "Default",
       "MaxTime",      "DefaultTime",     "MinNodes",       "MaxNodes",
       "DefMemPerCPU", "DefMemPerNode",   "OverSubscribe"});

  // UNLIMITED counts as absent.
  static bool is_absent(const Setting& setting) {
    const std::string value = lowercase(setting.value);
    return setting.key.empty() || value == "unlimited" || value == "infinite";
  }

  Diagnostics* diagnostics_;
  std::map<std::string, Setting, std::less<>> settings_;
  std::set<std::string, std::less<>> asked_;
};

// A NodeSet or DownNodes line. Its hosts are resolved only when all nodes are known.
struct NodeReference {
  Setting hosts;
  std::string detail;
};

// Builds the nodes and partitions from the file's lines.
class ConfigReader {
 public:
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
    } else if (kind.empty()) {
      diagnostics_.errors.push_back(line.error);
    } else {
      add_global(line.settings.front());
    }
  }

  Result<Config> finish(const std::filesystem::path& path) && {
    for (const auto& [hosts, reason] : down_) {
      for (const std::string& name : resolve(hosts)) {
        nodes_[defined_.at(lowercase(name)).first].out_of_service = reason;
      }
    }
    if (partitions_.empty()) {
      partitions_.emplace_back(Partition{.name = "all"}, Setting{.value = "ALL"});
    }
    const std::uint64_t per_node = globals_.size("defmempernode").value_or(0);
    const std::uint64_t per_cpu = globals_.size("defmempercpu").value_or(0);
    const std::uint64_t max_per_node = globals_.size("maxmempernode").value_or(0);
    globals_.record_ignored_keys();

    std::vector<Partition> partitions;
    for (auto& [partition, hosts] : partitions_) {
      partition.hosts = resolve(hosts);
      if (partition.hosts.empty() && !trim(hosts.value).empty() && !hosts.key.empty())
        diagnostics_.warn(hosts, "no node is in it");
      if (partition.memory_per_node == 0 && partition.memory_per_cpu == 0) {
        partition.memory_per_node = per_node;
        partition.memory_per_cpu = per_cpu;
      }
      if (partition.max_memory_per_node == 0) partition.max_memory_per_node = max_per_node;
      partitions.push_back(std::move(partition));
    }

    std::vector<std::string>& errors = diagnostics_.errors;
    if (errors.size() > max_errors) {
      errors[max_errors] = fmt::format("and {} more", errors.size() - max_errors);
      errors.resize(max_errors + 1);
    }
    if (!errors.empty()) return fail("{}", fmt::join(errors, "\n"));
    if (nodes_.empty()) {
      return fail("{} defines no node. Add a line such as 'NodeName=n[1-4] CPUs=8'", path.native());
    }
    return Config{Inventory(std::move(nodes_), std::move(partitions)),
                  std::move(diagnostics_.ignored), std::move(diagnostics_.warnings)};
  }

 private:
  // Only the first setting of a global line is read: other programs' keys have syntaxes of their
  // own.
  void add_global(const Setting& setting) {
    static const std::set<std::string> entry_keys{
        "cpus",           "sockets", "corespersocket", "gres",    "realmemory", "features",
        "threadspercore", "weight",  "nodes",          "maxtime", "default"};
    if (entry_keys.contains(canonical_key(setting.key))) {
      diagnostics_.error(setting,
                         "it belongs to a NodeName or PartitionName line. End the line "
                         "above with a backslash");
    } else {
      globals_.extend({{setting}});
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

    Node node;
    read_cpus(entry, node);
    read_gres(entry, node);
    node.total.memory = entry.size("realmemory").value_or(unlimited_memory);
    node.weight = entry.number("weight", 0).value_or(1);
    const std::string features = entry.text("features");
    for (const std::string_view feature : words(features, ", \t")) {
      node.features.emplace_back(feature);
    }
    const std::string state = entry.choice("state", {"unknown", "idle", "cloud", "down", "drain",
                                                     "drained", "fail", "failing", "future"});
    const std::string reason = entry.text("reason", "its State is " + state);
    if (state.starts_with('d') || state.starts_with('f')) node.out_of_service = reason;
    auto addresses = read_aliases(entry, "nodehostname", names->size());
    if (auto exact = read_aliases(entry, "nodeaddr", names->size()); !exact.empty()) {
      addresses = exact;
    }
    entry.record_ignored_keys();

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

  void read_cpus(ConfigEntry& entry, Node& node) {
    const auto count = [&](std::string_view key) { return entry.number(key, 1, max_node_cpus); };
    const Setting stated = entry.peek("cpus");
    auto cpus = count("cpus");
    const auto cores_each = count("corespersocket");
    const std::uint32_t boards = count("boards").value_or(1);
    auto sockets = count("sockets");
    if (const auto each = count("socketsperboard")) sockets = boards * *each;
    const std::uint64_t cores = std::uint64_t{sockets.value_or(boards)} * cores_each.value_or(1);
    node.threads = count("threadspercore").value_or(1);

    const std::uint64_t product = cores * node.threads;
    if (cpus && sockets && cores_each && cpus != sockets && cpus != cores && cpus != product) {
      diagnostics_.warn(
          stated, fmt::format("its sockets, cores and threads make {}, which is used", product));
      cpus.reset();
    }
    if (cpus && ((cores_each && cpus == cores) || *cpus % node.threads != 0)) node.threads = 1;
    if (!cpus && product > max_node_cpus) {
      diagnostics_.error(entry.peek("nodename"),
                         fmt::format("a node has at most {} CPUs", max_node_cpus));
    }
    node.total.cores = static_cast<std::uint32_t>(cpus ? *cpus / node.threads : cores);
    node.sockets = std::min(sockets.value_or(boards), node.total.cores);
  }

  // Reads a list such as "gpu:a100:4(S:0-1),mps:400".
  void read_gres(ConfigEntry& entry, Node& node) {
    const Setting gres = entry.take("gres");
    std::set<std::string> types;
    for (const std::string_view item : words(gres.value, ",")) {
      const std::string_view bare = item.substr(0, item.find('('));
      if (!is_gpu_gres(bare)) {
        if (const auto other = parse_gres(bare)) {
          const std::set names{other->name, other->name.substr(0, other->name.find(':'))};
          for (const std::string& name : names) node.gres[name] += other->amount;
        }
        continue;
      }
      const auto gpus = parse_gpus(bare);
      if (!gpus) {
        diagnostics_.error(gres, gpus.error().message);
        return;
      }
      node.total.gpus += gpus->count;
      types.insert(gpus->type);
    }
    if (types.size() == 1) node.gpu_type = *types.begin();
    if (types.size() > 1) {
      diagnostics_.warn(gres,
                        "these GPUs are counted, but with several types in one node none can be "
                        "asked for by type");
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

    const std::string state = entry.choice("state", {"up", "down", "drain", "inactive"});
    Partition partition{.name = head.value,
                        .is_default = entry.yes("default"),
                        .is_up = state.empty() || state == "up",
                        .exclusive = lowercase(entry.text("oversubscribe")) == "exclusive",
                        .min_nodes = std::max(entry.number("minnodes", 0).value_or(1), 1U),
                        .max_nodes = entry.number("maxnodes", 0).value_or(max_hosts),
                        .max_time = entry.time_limit("maxtime"),
                        .default_time = entry.time_limit("defaulttime"),
                        .memory_per_node = entry.size("defmempernode").value_or(0),
                        .memory_per_cpu = entry.size("defmempercpu").value_or(0),
                        .max_memory_per_node = entry.size("maxmempernode").value_or(0)};
    if (partition.min_nodes > partition.max_nodes && partition.max_nodes > 0)
      diagnostics_.error(entry.peek("minnodes"), "it is over MaxNodes");
    if (partition.max_time && partition.default_time > partition.max_time) {
      diagnostics_.warn(entry.peek("defaulttime"), "it is over MaxTime, which is used");
    }
    if (partition.is_default) {
      for (auto& [earlier, hosts] : partitions_) earlier.is_default = false;
    }
    partitions_.emplace_back(std::move(partition), entry.take("nodes"));
    entry.record_ignored_keys();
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
  ConfigEntry globals_{diagnostics_};
  std::vector<Node> nodes_;
  std::unordered_map<std::string, std::pair<std::size_t, std::string>> defined_;  // Index, place.
  std::vector<std::pair<Partition, Setting>> partitions_;
  std::map<std::string, NodeReference> node_sets_;  // The detail is a feature.
  std::vector<NodeReference> down_;                 // The detail is the reason.
};

}  // namespace

Result<Config> read_config(const std::filesystem::path& path, const FileReader& read) {
  return read_config_lines(path, read).and_then([&](const std::vector<ConfigLine>& lines) {
    ConfigReader reader;
    for (const ConfigLine& line : lines) reader.add(line);
    return std::move(reader).finish(path);
  });
}

std::string describe_hardware(const Node& node) {
  std::string line = fmt::format("CPUs={} ThreadsPerCore={}", node.cpus(), node.threads);
  if (node.total.memory != unlimited_memory) {
    line += fmt::format(" RealMemory={}", node.total.memory / mebibyte);
  }
  if (node.total.gpus > 0) {
    line += fmt::format(" Gres=gpu:{}{}{}", node.gpu_type, node.gpu_type.empty() ? "" : ":",
                        node.total.gpus);
  }
  if (!node.features.empty()) line += fmt::format(" Features={}", fmt::join(node.features, ","));
  return line;
}

}  // namespace ramify::sched
