#include "sched/config_entry.h"

#include <algorithm>
#include <array>

#include "base/size.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

constexpr std::uint32_t max_gpus = 1024;

constexpr auto usual_keys = std::to_array<std::string_view>(
    {"NodeName",     "NodeAddr",        "NodeHostname",   "CPUs",
     "Sockets",      "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore",
     "RealMemory",   "Features",        "Gres",           "Weight",
     "State",        "PartitionName",   "Nodes",          "Default",
     "MaxTime",      "DefaultTime",     "MinNodes",       "MaxNodes",
     "DefMemPerCPU", "DefMemPerNode",   "OverSubscribe"});

bool is_absent(const Setting& setting) {
  const std::string value = lowercase(setting.value);
  return setting.key.empty() || value == "unlimited" || value == "infinite";
}

std::string format_diagnostic(const Setting& setting, std::string_view what) {
  return fmt::format("{}: {}={}: {}", setting.place, setting.key, quote(setting.value), what);
}

}  // namespace

void Diagnostics::error(const Setting& setting, std::string_view what) {
  if (seen.insert(format_diagnostic(setting, what)).second)
    errors.push_back(format_diagnostic(setting, what));
}

void Diagnostics::warn(const Setting& setting, std::string_view what) {
  if (seen.insert(format_diagnostic(setting, what)).second)
    warnings.push_back(format_diagnostic(setting, what));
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
  asked_.insert(canonical_key(key));
  return peek(key);
}

std::string ConfigEntry::text(std::string_view key, const std::string& fallback) {
  const Setting setting = take(key);
  return setting.value.empty() ? fallback : setting.value;
}

std::string ConfigEntry::choice(std::string_view key,
                                std::initializer_list<std::string_view> choices) {
  std::string value = lowercase(text(key));
  if (value.empty() || std::ranges::count(choices, value) > 0) return value;
  diagnostics_->error(peek(key), fmt::format("it must be one of {}",
                                             fmt::join(choices.begin(), choices.end(), ", ")));
  return "";
}

bool ConfigEntry::yes(std::string_view key) {
  const std::string value = choice(key, {"yes", "no", "true", "false", "1", "0"});
  return value == "yes" || value == "true" || value == "1";
}

TimeLimit ConfigEntry::time_limit(std::string_view key) {
  const Setting setting = take(key);
  if (is_absent(setting) || lowercase(setting.value) == "none") return std::nullopt;
  const auto limit = parse_time_limit(setting.value);
  if (!limit) diagnostics_->error(setting, "write a time like 90 (minutes), 1:30:00 or 2-12");
  return limit.value_or(std::nullopt);
}

std::optional<std::uint64_t> ConfigEntry::size(std::string_view key) {
  const Setting setting = take(key);
  if (is_absent(setting)) return std::nullopt;
  const auto bytes = parse_size(setting.value);
  if (!bytes) diagnostics_->error(setting, "write a number of megabytes, or a size like 64G");
  return bytes.value_or(0) > 0 ? std::optional(*bytes) : std::nullopt;
}

std::optional<std::uint32_t> ConfigEntry::number(std::string_view key, std::uint32_t min,
                                                 std::uint32_t max) {
  const Setting setting = take(key);
  if (is_absent(setting)) return std::nullopt;
  const auto value = parse_number<std::uint32_t>(setting.value);
  if (value >= min && value <= max) return value;
  diagnostics_->error(setting, fmt::format("it must be a number from {} to {}", min, max));
  return std::nullopt;
}

void ConfigEntry::record_ignored_keys() {
  for (const auto& [key, setting] : settings_) {
    if (asked_.contains(key) || !diagnostics_->seen.insert(key).second) continue;
    diagnostics_->ignored.push_back(setting);
    if (const auto meant = suggest_spelling(key, usual_keys); meant && lowercase(*meant) != key) {
      diagnostics_->warn(setting, fmt::format("it is ignored. Did you mean {}?", *meant));
    }
  }
}

bool is_gpu_gres(std::string_view gres) {
  return lowercase(gres.substr(0, gres.find(':'))) == "gpu";
}

Result<Gres> parse_gres(std::string_view text) {
  const std::string lower = lowercase(text);
  auto fields = split(lower, ':');
  std::erase(fields, "no_consume");
  std::optional<std::uint64_t> amount = 1;
  if (fields.size() > 1 && !fields.back().empty() && digits.find(fields.back().front()) != npos) {
    amount = parse_number<std::uint64_t>(fields.back());
    if (const auto size = parse_size(fields.back()); !amount && size) amount = *size;
    fields.pop_back();
  }
  if (!amount || fields.empty() || fields.size() > 2 || fields.front().empty()) {
    return fail("{} is not such as dcu:4 or scratch:100G", quote(text));
  }
  return Gres{join(fields, ":"), *amount};
}

Result<Gpus> parse_gpus(std::string_view text) {
  auto fields = split(text, ':');
  if (lowercase(fields.front()) == "gpu") fields.erase(fields.begin());
  std::erase(fields, "no_consume");
  Gpus gpus{1};
  if (const auto count =
          fields.empty() ? std::nullopt : parse_number<std::uint32_t>(fields.back())) {
    gpus.count = *count;
    fields.pop_back();
  }
  if (!fields.empty()) gpus.type = lowercase(fields.front());
  if (fields.size() > 1 || gpus.count > max_gpus || gpus.type.starts_with('-') ||
      (fields.size() == 1 && gpus.type.empty())) {
    return fail("{} is not a number of GPUs up to {}, as in gpu:4 or gpu:a100:4", quote(text),
                max_gpus);
  }
  return gpus;
}

}  // namespace ramify::sched
