#include "launcher/cmd/doctor/host_facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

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

// Kernels keep back a little memory, by the machine, and derive other figures from the rest.
bool count_as_equal(std::string_view name, std::string_view one, std::string_view other) {
  const auto first = parse_number<std::uint64_t>(one);
  const auto second = parse_number<std::uint64_t>(other);
  if (!first || !second || !(is_a_size(name) || without_hard(name) == fact::processes))
    return one == other;
  const auto [least, most] = std::minmax(*first, *second);
  return most - least <= most / 50;
}

std::string format_value(std::string_view name, const std::string& value) {
  const auto bytes = parse_number<std::uint64_t>(value);
  return bytes && is_a_size(name) ? format_size(*bytes) : value;
}

void add_to_group(Difference& difference, const std::string& value, const std::string& host) {
  auto& groups = difference.groups;
  auto group = std::ranges::find_if(groups, [&](const Difference::Group& each) {
    return count_as_equal(difference.what, each.value, value);
  });
  if (group == groups.end()) group = groups.insert(group, {value, {}});
  group->hosts.push_back(host);
}

bool is_of_a_library(const Difference& difference) {
  return difference.what.starts_with(fact::library);
}

std::vector<Difference> among_hosts(std::span<const HostFacts> host_facts) {
  std::map<std::string, Difference> by_name;
  for (const HostFacts& entry : host_facts) {
    for (const auto& [name, value] : entry.facts) by_name.try_emplace(name, Difference{name});
  }
  for (auto& [name, difference] : by_name) {
    for (const HostFacts& entry : host_facts) {
      if (entry.facts.contains(name)) {
        add_to_group(difference, entry.facts.at(name), entry.host);
      } else if (is_of_a_library(difference) && entry.has_all_libraries) {
        add_to_group(difference, "not loaded", entry.host);
      }
    }
  }
  std::erase_if(by_name, [](const auto& entry) {
    // A workaround that is off is news even if it is off everywhere.
    return entry.second.groups.size() < 2 && entry.first != fact::workaround_off;
  });

  std::vector<Difference> found;
  for (auto& [name, difference] : by_name) {
    // A hard limit is news only where the soft one has not told it.
    if (name.starts_with(fact::hard) && by_name.contains(std::string(without_hard(name)))) continue;
    found.push_back(std::move(difference));
  }
  return found;
}

Difference of_clocks(std::span<const HostFacts> host_facts) {
  Difference clocks{fact::clock};
  for (const HostFacts& entry : host_facts) {
    const Duration error = std::chrono::abs(entry.clock_ahead);
    if (error <= harmless_clock_error) continue;
    add_to_group(clocks,
                 fmt::format("{} {} this machine's",
                             format_duration(std::chrono::round<std::chrono::seconds>(error)),
                             entry.clock_ahead > Duration::zero() ? "ahead of" : "behind"),
                 entry.host);
  }
  return clocks;
}

// What the file says of the host, where that is not so. A file often understates memory on purpose,
// and a count of 1 may be one that it left out.
std::map<std::string, std::string> config_mismatches(const HostFacts& entry,
                                                     const sched::Node& node) {
  std::map<std::string, std::string> claims;
  const auto check = [&](const char* name, std::uint64_t claim, bool matters) {
    if (matters && claim != entry.amount(name)) claims[name] = std::to_string(claim);
  };
  check(fact::cpus, node.cpus(), true);
  check(fact::threads, node.threads, node.threads > 1);
  check(fact::sockets, node.sockets, node.sockets > 1 && node.sockets != node.total.cores);
  check(fact::gpus, node.total.gpus, node.total.gpus > 0);
  check(fact::memory, node.total.memory,
        node.total.memory != sched::unlimited_memory &&
            node.total.memory > entry.amount(fact::memory));

  static const std::set<std::string_view> detectable{"x86_64", "aarch64", "intel", "amd",
                                                     "avx2",   "avx512",  "amx",   "sve"};
  const std::string features = entry.text(fact::features);
  const auto present = words(features, ",");
  if (std::ranges::any_of(node.features, [&](const std::string& feature) {
        return detectable.contains(feature) && std::ranges::count(present, feature) == 0;
      })) {
    claims[fact::features] = fmt::to_string(fmt::join(node.features, ","));
  }
  return claims;
}

std::vector<Difference> from_configuration(std::span<const HostFacts> host_facts) {
  std::map<std::pair<std::string, std::string>, Difference> by_claim;
  for (const HostFacts& entry : host_facts) {
    if (!entry.configured) continue;
    for (const auto& [name, claim] : config_mismatches(entry, *entry.configured)) {
      const Difference blank{.what = name, .expected = format_value(name, claim)};
      add_to_group(by_claim.try_emplace({name, claim}, blank).first->second, entry.text(name),
                   entry.host);
    }
  }
  std::vector<Difference> found;
  found.reserve(by_claim.size());
  for (auto& [claim, difference] : by_claim) found.push_back(std::move(difference));
  return found;
}

}  // namespace

HostFacts HostFacts::read(std::string host, const TestResult& result) {
  HostFacts entry{std::move(host)};
  for (const auto& [rank, line] : result.output) {
    if (const std::size_t sign = line.find('='); sign != npos)
      entry.facts[line.substr(0, sign)] = line.substr(sign + 1);
  }
  // The host read its clock at some time during the trial.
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
  std::vector<Difference> found = among_hosts(host_facts);
  if (Difference clocks = of_clocks(host_facts); !clocks.groups.empty())
    found.push_back(std::move(clocks));
  std::ranges::move(from_configuration(host_facts), std::back_inserter(found));
  std::ranges::stable_partition(found, std::not_fn(is_of_a_library));  // There may be hundreds.
  for (Difference& difference : found) {
    std::ranges::stable_sort(difference.groups, {},
                             [](const Difference::Group& group) { return group.hosts.size(); });
    for (auto& [value, hosts] : difference.groups) value = format_value(difference.what, value);
  }
  return found;
}

}  // namespace ramify::cmd::doctor
