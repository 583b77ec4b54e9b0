#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>

#include "base/size.h"
#include "base/text.h"
#include "sched/config.h"

// The lines of a configuration file, and typed access to their settings.
namespace ramify::sched {

struct ConfigLine {
  std::vector<Setting> settings;
  std::string error;  // A syntax error after those settings, with its location.
};

// Handles comments, continuations and quotes, and expands each Include in place.
Result<std::vector<ConfigLine>> read_config_lines(const std::filesystem::path& path,
                                                  const FileReader& read);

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
inline std::string canonical_key(std::string_view key) {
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

}  // namespace ramify::sched
