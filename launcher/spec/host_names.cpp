#include "launcher/spec/host_names.h"

#include <algorithm>

#include "base/text.h"

namespace ramify::spec {
namespace {

std::string canonical_name(std::string_view host) {
  if (host.ends_with('.')) host.remove_suffix(1);
  return lowercase(host);
}

std::string short_name(const std::string& name) {
  const bool is_address = name.find_first_not_of("0123456789.") == npos || name.find(':') != npos;
  return is_address ? name : name.substr(0, name.find('.'));
}

}  // namespace

bool is_same_host(std::string_view one, std::string_view other) {
  const std::string first = canonical_name(one);
  const std::string second = canonical_name(other);
  return first == second || first == short_name(second) || short_name(first) == second;
}

bool names_this_machine(std::string_view host, std::string_view own_name) {
  return canonical_name(host) == "localhost" || host == "127.0.0.1" || host == "::1" ||
         is_same_host(host, own_name);
}

std::vector<bool> find_this_machine(std::span<const std::string> hosts, std::string_view own_name,
                                    const ResolvesHere& resolves_here) {
  std::string own = canonical_name(own_name);
  const auto best = HostIndex(hosts).find(own);
  if (const std::string full = best ? canonical_name(hosts[*best]) : ""; full.size() > own.size()) {
    const auto has_domain = [&](const std::string& host) {
      return canonical_name(host).ends_with(std::string_view(full).substr(own.size()));
    };
    if (resolves_here(full).value_or(*best == 0 || std::ranges::all_of(hosts, has_domain)))
      own = full;
  }
  std::vector<bool> is_here;
  is_here.reserve(hosts.size());
  for (const std::string& host : hosts) {
    const std::string name = canonical_name(host);
    const bool adds_domain = name != own && short_name(name) == own;
    is_here.push_back(!adds_domain && names_this_machine(name, own));
  }
  return is_here;
}

HostIndex::HostIndex(std::span<const std::string> hosts) {
  for (std::size_t position = 0; position < hosts.size(); ++position) {
    const std::string name = canonical_name(hosts[position]);
    std::vector<Entry>& entries = by_short_name_[short_name(name)];
    if (std::ranges::count(entries, name, &Entry::name) == 0) entries.push_back({name, position});
  }
}

std::optional<std::size_t> HostIndex::find(std::string_view host) const {
  const std::string name = canonical_name(host);
  const auto found = by_short_name_.find(short_name(name));
  if (found == by_short_name_.end()) return std::nullopt;
  std::vector<std::size_t> candidates;
  for (const Entry& entry : found->second) {
    if (entry.name == name) return entry.position;
    if (is_same_host(entry.name, name)) candidates.push_back(entry.position);
  }
  return candidates.size() == 1 ? std::optional(candidates.front()) : std::nullopt;
}

}  // namespace ramify::spec
