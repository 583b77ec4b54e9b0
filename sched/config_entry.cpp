#include "sched/config_entry.h"

#include <algorithm>

#include "base/size.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

// UNLIMITED counts as absent.
bool is_absent(const Setting& setting) {
  const std::string value = lowercase(setting.value);
  return setting.key.empty() || value == "unlimited" || value == "infinite";
}

// Procs yields to CPUs on the same line, and Shared to OverSubscribe, whichever comes first.
bool is_superseded(const Setting& setting, const ConfigLine& line) {
  const std::string key = lowercase(setting.key);
  return (key == "procs" || key == "shared") &&
         std::ranges::any_of(line.settings, [&](const Setting& other) {
           return lowercase(other.key) == canonical_key(key);
         });
}

}  // namespace

void Diagnostics::add(std::vector<std::string>& list, const Setting& setting,
                      std::string_view what) {
  const auto text = fmt::format("{}: {}={}: {}", setting.place, printable(setting.key),
                                quote(setting.value), what);
  if (seen.insert(text).second) list.push_back(text);
}

std::string canonical_key(std::string_view key) {
  static const std::map<std::string, std::string> synonyms{
      {"feature", "features"}, {"procs", "cpus"}, {"shared", "oversubscribe"}};
  const auto synonym = synonyms.find(lowercase(key));
  return synonym == synonyms.end() ? lowercase(key) : synonym->second;
}

void ConfigEntry::extend(const ConfigLine& line) {
  std::set<std::string> keys;
  for (const Setting& setting : line.settings) {
    if (is_superseded(setting, line)) continue;
    if (!keys.insert(canonical_key(setting.key)).second)
      diagnostics_->warn(setting, "it replaces one before it on the line");
    if (setting.value.starts_with("“") || setting.value.starts_with("‘"))
      diagnostics_->error(setting, "these quotes are curly. Write \" in their place");
    settings_[canonical_key(setting.key)] = setting;
  }
  if (!line.error.empty()) diagnostics_->errors.push_back(line.error);
}

ConfigEntry ConfigEntry::with(const ConfigLine& line) const {
  ConfigEntry entry = *this;
  entry.extend(line);
  return entry;
}

Setting ConfigEntry::peek(std::string_view key) const {
  const auto found = settings_.find(canonical_key(key));
  return found == settings_.end() ? Setting() : found->second;
}

Setting ConfigEntry::take(std::string_view key) {
  Setting setting = peek(key);
  if (!setting.key.empty()) asked_.emplace(canonical_key(key), key);
  return setting;
}

std::string ConfigEntry::text(std::string_view key, const std::string& fallback) {
  const Setting setting = take(key);
  return setting.value.empty() ? fallback : setting.value;
}

std::string ConfigEntry::choice(std::string_view key,
                                std::initializer_list<std::string_view> choices) {
  std::string value = lowercase(text(key));
  if (value.empty() || std::ranges::count(choices, value) > 0) return value;
  error(key, fmt::format("it must be one of {}", fmt::join(choices, ", ")));
  return "";
}

bool ConfigEntry::yes(std::string_view key) {
  const std::string value = choice(key, {"yes", "no", "true", "false", "up", "down", "1", "0"});
  return value == "yes" || value == "true" || value == "up" || value == "1";
}

TimeLimit ConfigEntry::time_limit(std::string_view key) {
  const Setting setting = take(key);
  if (is_absent(setting) || lowercase(setting.value) == "none") return std::nullopt;
  const auto limit = parse_time_limit(setting.value);
  if (!limit) error(key, "write a time like 90 (minutes), 1:30:00 or 2-12");
  return limit.value_or(std::nullopt);
}

std::optional<std::uint64_t> ConfigEntry::size(std::string_view key) {
  const Setting setting = take(key);
  if (is_absent(setting)) return std::nullopt;
  const auto bytes = parse_size(setting.value);
  if (!bytes) error(key, "write a number of megabytes, or a size like 64G");
  return bytes.value_or(0) > 0 ? std::optional(*bytes) : std::nullopt;
}

std::optional<std::uint32_t> ConfigEntry::number(std::string_view key, std::uint32_t min,
                                                 std::uint32_t max) {
  const Setting setting = take(key);
  if (is_absent(setting)) return std::nullopt;
  // As in Slurm, "MaxArraySize=4k" means 4096.
  const bool has_k = setting.value.ends_with('k') || setting.value.ends_with('K');
  const auto typed =
      parse_number<std::uint32_t>(setting.value.substr(0, setting.value.size() - (has_k ? 1 : 0)));
  const std::uint64_t value = std::uint64_t{typed.value_or(0)} * (has_k ? 1024 : 1);
  if (typed && value >= min && value <= max) return static_cast<std::uint32_t>(value);
  error(key, fmt::format("it must be a number from {} to {}", min, max));
  return std::nullopt;
}

std::map<std::string, std::string> ConfigEntry::obeyed() const {
  std::map<std::string, std::string> values;
  for (const auto& [key, spelling] : asked_) values[spelling] = settings_.at(key).value;
  return values;
}

void ConfigEntry::classify_other_keys() {
  for (const auto& [key, setting] : settings_) {
    if (!asked_.contains(key)) diagnostics_->classify(setting);
  }
}

}  // namespace ramify::sched
