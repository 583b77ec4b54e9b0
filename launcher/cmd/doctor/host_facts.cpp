#include "launcher/cmd/doctor/host_facts.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "base/size.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::chrono::seconds harmless_clock_error{1};

std::string_view without_hard(std::string_view name) {
  return name.starts_with(fact::hard) ? name.substr(std::string_view(fact::hard).size()) : name;
}

bool is_a_size(std::string_view name) {
  constexpr std::array sizes{fact::memory, fact::shm_size, fact::locked_memory, fact::stack,
                             fact::address_space};
  return std::ranges::find(sizes, without_hard(name)) != sizes.end();
}

// Each kernel reserves a slightly different amount of memory, and derives limits from the rest.
bool count_as_equal(std::string_view name, std::string_view one, std::string_view other) {
  const auto first = parse_number<std::uint64_t>(one);
  const auto second = parse_number<std::uint64_t>(other);
  if (!first || !second || !(is_a_size(name) || without_hard(name) == fact::processes))
    return one == other;
  const auto [smaller, larger] = std::minmax(*first, *second);
  return larger - smaller <= larger / 50;
}

std::string format_value(std::string_view name, const std::string& value) {
  const auto bytes = parse_number<std::uint64_t>(value);
  return bytes && is_a_size(name) ? format_size(*bytes) : value;
}

// What a host's value is compared with. The report lists differences in this order.
enum class Baseline { other_hosts, this_machine, configuration, other_hosts_libraries };

// Groups the hosts by their value of each fact. The key ends in the fact and any configured value.
using Comparisons = std::map<std::tuple<Baseline, std::string, std::string>, Difference>;

void add_value(Comparisons& all, const Comparisons::key_type& key, const std::string& value,
               const std::string& host) {
  auto& groups = all[key].groups;
  auto group = std::ranges::find_if(groups, [&](const Difference::Group& each) {
    return count_as_equal(std::get<1>(key), each.value, value);
  });
  if (group == groups.end()) group = groups.insert(group, {value, {}});
  group->hosts.push_back(host);
}

void compare_with_each_other(Comparisons& all, std::span<const HostFacts> hosts) {
  std::set<std::string> libraries;
  for (const HostFacts& entry : hosts) {
    for (const auto& [name, value] : entry.facts) {
      if (name.starts_with(fact::library)) {
        libraries.insert(name);
      } else {
        add_value(all, {Baseline::other_hosts, name, ""}, value, entry.host);
      }
    }
  }
  for (const std::string& name : libraries) {
    for (const HostFacts& entry : hosts) {
      const bool is_loaded = entry.facts.contains(name);
      if (!is_loaded && !entry.has_all_libraries) continue;
      add_value(all, {Baseline::other_hosts_libraries, name, ""},
                is_loaded ? entry.text(name) : "not loaded", entry.host);
    }
  }
  // A workaround that is off is worth reporting even if it is off everywhere.
  std::erase_if(all, [](const auto& entry) {
    return entry.second.groups.size() < 2 && std::get<1>(entry.first) != fact::workaround_off;
  });
}

void compare_clock(Comparisons& all, const HostFacts& entry) {
  const Duration error = std::chrono::abs(entry.clock_ahead);
  if (error <= harmless_clock_error) return;
  add_value(all, {Baseline::this_machine, fact::clock, ""},
            fmt::format("{} {} this machine's",
                        format_duration(std::chrono::round<std::chrono::seconds>(error)),
                        entry.clock_ahead > Duration::zero() ? "ahead of" : "behind"),
            entry.host);
}

// A file often understates memory on purpose, and a count of 1 may be one that it left out.
void compare_with_config(Comparisons& all, const HostFacts& entry, const sched::Node& node) {
  const auto check = [&](const char* name, const auto& configured, bool matters) {
    const std::string text = fmt::to_string(configured);
    if (matters && text != entry.text(name))
      add_value(all, {Baseline::configuration, name, text}, entry.text(name), entry.host);
  };
  check(fact::cpus, node.cpus(), true);
  check(fact::threads, node.threads, node.threads > 1);
  check(fact::sockets, node.sockets, node.sockets > 1 && node.sockets != node.cores());
  check(fact::gpus, node.total.gpus, node.total.gpus > 0);
  check(fact::memory, node.real_memory(),
        node.total.memory != sched::unlimited_memory &&
            node.real_memory() > entry.amount(fact::memory));

  static const std::set<std::string_view> detectable{"x86_64", "aarch64", "intel", "amd",
                                                     "avx2",   "avx512",  "amx",   "sve"};
  const std::string features = entry.text(fact::features);
  const auto is_missing = [&](const std::string& feature) {
    return detectable.contains(feature) && std::ranges::count(words(features, ","), feature) == 0;
  };
  check(fact::features, join(node.features, ","), std::ranges::any_of(node.features, is_missing));
}

}  // namespace

HostFacts HostFacts::read(std::string host, const TestResult& result) {
  HostFacts entry{std::move(host)};
  for (const auto& [rank, line] : result.output) {
    if (const std::size_t sign = line.find('='); sign != npos)
      entry.facts[line.substr(0, sign)] = line.substr(sign + 1);
  }
  // The host read its clock at some time during the test run.
  if (entry.facts.contains(fact::clock)) {
    const Duration since_start = Duration(entry.amount(fact::clock)) -
                                 std::chrono::floor<Duration>(result.began.time_since_epoch());
    entry.clock_ahead = since_start - std::clamp(since_start, Duration::zero(), result.took);
    entry.facts.erase(fact::clock);
  }
  return entry;
}

void HostFacts::add_libraries(const TestResult& result) {
  facts.merge(read(host, result).facts);
  has_all_libraries = result.passed();
}

std::string HostFacts::text(const std::string& name) const {
  return facts.contains(name) ? facts.at(name) : "";
}

std::uint64_t HostFacts::amount(const std::string& name) const {
  return parse_number<std::uint64_t>(text(name)).value_or(0);
}

std::vector<Difference> compare_hosts(std::span<const HostFacts> host_facts) {
  Comparisons all;
  compare_with_each_other(all, host_facts);
  for (const HostFacts& entry : host_facts) {
    compare_clock(all, entry);
    if (entry.configured) compare_with_config(all, entry, *entry.configured);
  }
  std::vector<Difference> found;
  for (auto& [key, difference] : all) {
    const auto& [baseline, name, configured] = key;
    // A hard limit is reported only if the soft limit does not differ too.
    const std::string soft(without_hard(name));
    if (soft != name && all.contains({baseline, soft, ""})) continue;
    difference.what = name;
    if (baseline == Baseline::configuration) difference.expected = format_value(name, configured);
    std::ranges::stable_sort(difference.groups, {},
                             [](const Difference::Group& group) { return group.hosts.size(); });
    for (auto& [value, hosts] : difference.groups) value = format_value(name, value);
    found.push_back(std::move(difference));
  }
  return found;
}

}  // namespace ramify::cmd::doctor
