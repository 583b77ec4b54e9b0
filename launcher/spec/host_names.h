#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tree/net/tcp.h"

// Compares host names. It avoids the resolver wherever it can, since that may be slow, wrong or
// absent.

namespace ramify::spec {

// Either name may lack the domain. Two that have different ones, such as n1.east and n1.west, are
// different hosts, and an IP address has no domain.
bool is_same_host(std::string_view one, std::string_view other);
bool names_this_machine(std::string_view host, std::string_view own_name);

// Which of a list's hosts are this machine. If its own name has no domain, n1.east is this machine
// only where no other entry, such as n1.west or n1, could be. The resolver then decides. If it does
// not know the name, that must come first, as in a job's node file, or all must have its domain.
using ResolvesHere = std::function<std::optional<bool>(const std::string& name)>;
std::vector<bool> find_this_machine(
    std::span<const std::string> hosts, std::string_view own_name,
    const ResolvesHere& resolves_here = tree::net::resolves_to_this_host);

// Finds a host in a list by its name, with or without the domain.
class HostIndex {
 public:
  explicit HostIndex(std::span<const std::string> hosts);

  // The first entry of that very name, or else of the only name that is the same host.
  std::optional<std::size_t> find(std::string_view host) const;

 private:
  struct Entry {
    std::string name;
    std::size_t position;
  };

  std::unordered_map<std::string, std::vector<Entry>> by_short_name_;
};

}  // namespace ramify::spec
