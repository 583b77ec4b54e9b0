#include "launcher/cmd/doctor/fault_isolation.h"

#include <algorithm>
#include <map>
#include <set>

namespace ramify::cmd::doctor {
namespace {

HostNames first_of(const HostNames& hosts, std::size_t count) {
  return {hosts.begin(), hosts.begin() + static_cast<std::ptrdiff_t>(count)};
}

// Bisects between `good`, for which `fails` is false, and `bad`, for which it is true.
std::size_t least_that_fails(std::size_t good, std::size_t bad,
                             const std::function<bool(std::size_t)>& fails) {
  while (bad - good > 1) {
    const std::size_t middle = good + (bad - good) / 2;
    (fails(middle) ? bad : good) = middle;
  }
  return bad;
}

}  // namespace

FaultIsolation isolate_fault(const HostNames& hosts,
                             const std::function<bool(const HostNames&)>& fails) {
  using Kind = FaultIsolation::Kind;
  // The last host of the shortest failing prefix is involved in the fault. A second bisection,
  // with that host always added, finds another host that is involved.
  const std::size_t length = least_that_fails(
      1, hosts.size(), [&](std::size_t count) { return fails(first_of(hosts, count)); });
  const std::string& second = hosts[length - 1];
  const auto with_second = [&](std::size_t count) {
    HostNames some = first_of(hosts, count);
    some.push_back(second);
    return some;
  };
  const std::size_t before =
      least_that_fails(0, length - 1, [&](std::size_t count) { return fails(with_second(count)); });
  const std::string& first = hosts[before - 1];
  const HostNames pair{first, second};
  if (before > 1 && !fails(pair)) return {Kind::group, with_second(before), with_second(before)};

  const auto third = std::ranges::find_if(
      hosts, [&](const std::string& host) { return host != first && host != second; });
  if (third == hosts.end()) return {Kind::pair, pair, pair};
  const bool first_fails = fails({first, *third});
  const bool second_fails = fails({second, *third});
  if (first_fails && second_fails) return {Kind::any_two, hosts, pair};
  if (!first_fails && !second_fails) return {Kind::pair, pair, pair};
  return {Kind::one_host, {first_fails ? first : second}, pair};
}

std::vector<ConnectivityFault> explain_failed_connections(
    const HostNames& hosts, std::span<const FailedConnection> connections, std::size_t dialled) {
  using Kind = FaultIsolation::Kind;
  std::map<std::pair<std::size_t, std::size_t>, std::vector<FailedConnection>> by_pair;
  std::map<std::size_t, std::set<std::size_t>> unreachable_from;
  for (const FailedConnection& each : connections) {
    by_pair[std::minmax(each.from, each.to)].push_back(each);
    unreachable_from[each.from].insert(each.to);
    unreachable_from[each.to].insert(each.from);
  }
  std::set<std::size_t> isolated;
  for (const auto& [host, others] : unreachable_from) {
    if (hosts.size() > 2 && others.size() >= dialled) isolated.insert(host);
  }

  std::vector<ConnectivityFault> faults;
  std::set<std::size_t> named;
  for (const auto& [pair, ways] : by_pair) {
    // The choice must not depend on the order in which the ranks printed.
    const FailedConnection way = std::ranges::min(ways, {}, &FailedConnection::from);
    const HostNames two{hosts[way.from], hosts[way.to]};
    ConnectivityFault fault{{Kind::pair, {hosts[pair.first], hosts[pair.second]}, two},
                            way.cause,
                            ways.size() == 1 && dialled + 1 == hosts.size()};
    if (isolated.size() == hosts.size()) return {{{Kind::any_two, hosts, two}, fault.cause}};
    if (!isolated.contains(pair.first) && !isolated.contains(pair.second)) faults.push_back(fault);
    for (const std::size_t host : {pair.first, pair.second}) {
      if (!isolated.contains(host) || !named.insert(host).second) continue;
      fault.isolation = {Kind::one_host, {hosts[host]}, two};
      faults.push_back(fault);
    }
  }
  return faults;
}

}  // namespace ramify::cmd::doctor
