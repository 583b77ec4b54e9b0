#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sched/config_lines.h"
#include "sched/time.h"

namespace ramify::sched {

// The errors and warnings of a configuration file. Reading goes on after an error, so that one run
// reports them all.
struct Diagnostics {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<Setting> ignored;
  std::set<std::string> seen;  // Keeps a DEFAULT line's errors from being repeated.

  void error(const Setting& setting, std::string_view what);
  void warn(const Setting& setting, std::string_view what);
};

// Returns the key in lower case, with an alias replaced by the main spelling.
std::string canonical_key(std::string_view key);

// The settings of one node or partition, over its defaults. Each getter takes a canonical key, and
// returns nothing if the key is absent or its value is wrong.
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

  // For size() and number(), UNLIMITED is the same as absent.
  std::optional<std::uint64_t> size(std::string_view key);
  std::optional<std::uint32_t> number(
      std::string_view key, std::uint32_t min,
      std::uint32_t max = std::numeric_limits<std::uint32_t>::max());

  // Records the keys that no getter has asked for.
  void record_ignored_keys();

 private:
  Diagnostics* diagnostics_;
  std::map<std::string, Setting, std::less<>> settings_;
  std::set<std::string, std::less<>> asked_;
};

// A number of GPUs, and their type if one is named.
struct Gpus {
  std::uint32_t count;
  std::string type;
};

// "4", "a100:4", "gpu", "gpu:4", "gpu:a100" or "gpu:a100:4".
Result<Gpus> parse_gpus(std::string_view text);

// A generic resource other than GPUs.
struct Gres {
  std::string name;  // With its type, if it has one.
  std::uint64_t amount;
};

bool is_gpu_gres(std::string_view gres);
// "dcu", "dcu:4", "nic:mlx5:2" or "scratch:100G".
Result<Gres> parse_gres(std::string_view text);

}  // namespace ramify::sched
