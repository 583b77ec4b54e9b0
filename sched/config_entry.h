#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sched/config.h"

// The settings of one node, one partition or the whole cluster, and the functions that read them.
namespace ramify::sched {

// The errors and warnings of a configuration file. Reading goes on after an error, so that one run
// reports them all.
struct Diagnostics {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<Setting> ignored;
  std::vector<Setting> unknown;
  std::set<std::string> seen;  // Keeps a DEFAULT line's errors from being repeated.

  void error(const Setting& setting, std::string_view what) { add(errors, setting, what); }
  void warn(const Setting& setting, std::string_view what) { add(warnings, setting, what); }
  void add(std::vector<std::string>& list, const Setting& setting, std::string_view what);
  // Lists or warns of a setting that Ramify does not read. config_keys.cpp has the tables.
  void classify(const Setting& setting);
};

// Returns the key in lower case, with an alias replaced by the main spelling.
std::string canonical_key(std::string_view key);

// Settings over their defaults. Each getter returns nothing if the key is absent or its value is
// wrong.
class ConfigEntry {
 public:
  explicit ConfigEntry(Diagnostics& diagnostics) : diagnostics_(&diagnostics) {}

  void extend(const ConfigLine& line);
  ConfigEntry with(const ConfigLine& line) const;

  Setting peek(std::string_view key) const;
  Setting take(std::string_view key);
  std::string text(std::string_view key, const std::string& fallback = "");
  std::string choice(std::string_view key, std::initializer_list<std::string_view> choices);
  bool yes(std::string_view key);
  TimeLimit time_limit(std::string_view key);
  std::optional<std::uint64_t> size(std::string_view key);
  std::optional<std::uint32_t> number(
      std::string_view key, std::uint32_t min,
      std::uint32_t max = std::numeric_limits<std::uint32_t>::max());

  void error(std::string_view key, std::string_view what) { diagnostics_->error(peek(key), what); }
  void warn(std::string_view key, std::string_view what) { diagnostics_->warn(peek(key), what); }

  // The values that the getters have found, by the keys as the getters were given them.
  std::map<std::string, std::string> obeyed() const;
  // Classifies the keys that no getter has asked for.
  void classify_other_keys();

 private:
  Diagnostics* diagnostics_;
  std::map<std::string, Setting, std::less<>> settings_;
  std::map<std::string, std::string, std::less<>> asked_;  // The spelling of each canonical key.
};

// Reads all of a NodeName line but its names and addresses.
Node read_node(ConfigEntry& entry, const Selection& selection);

// Takes the types and the order of the nodes' GPUs from that file, if it can be read.
void read_gres_conf(const std::filesystem::path& path, const FileReader& read,
                    std::span<Node> nodes, Diagnostics& diagnostics);

// Returns a partition called "all", with what the global keys say of every partition.
Partition read_cluster_partition(ConfigEntry& globals);
// Reads all of a PartitionName line but its nodes.
Partition read_partition(ConfigEntry& entry, const Partition& cluster);

}  // namespace ramify::sched
