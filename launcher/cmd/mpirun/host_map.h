#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/mpirun/named_hosts.h"

namespace ramify::cmd::mpirun {

// How many of each Binding::Unit a host has, among the CPUs that ranks may use there.
using TopologyCounts = std::array<std::uint32_t, Binding::Unit_ARRAYSIZE>;

// Counts the slots of each host as the line's dialect would, and says how ranks are dealt to them.
// It does no I/O.
class HostMap {
 public:
  // `by_name` is the dialect of the name by which the command was called.
  static Result<HostMap> make(const MpirunLine& line, NamedHosts hosts, Dialect by_name,
                              const InvocationContext& caller);

  // The hosts whose slots depend on their sockets or cores. set_topology() takes their counts.
  std::vector<spec::Node> hosts_to_count(std::span<const spec::Program> programs);
  void set_topology(std::span<const TopologyCounts> topology);

  // Gives each program its distribution and its binding, and returns the hosts with their slots.
  Result<std::vector<spec::Node>> distribute(JobSpec& spec);

 private:
  // A host of the table, and its slots.
  using Entries = std::vector<Layout::Block>;

  HostMap(const MpirunLine& line, NamedHosts hosts) : line_(&line), hosts_(std::move(hosts)) {}

  const Mentions& mentions_of(std::size_t program) const;
  std::vector<bool> find_counted(const Mentions& mentions, const Mapping& mapping) const;
  bool takes_any_number(std::size_t program) const;
  std::uint32_t count_of_unit(std::size_t host, Binding::Unit unit) const;
  std::uint32_t default_slots_of(std::size_t host, const Mapping& mapping) const;
  Entries entries_of(const Mentions& mentions, const Mapping& mapping) const;
  Result<Entries> rearrange(Entries entries) const;
  Result<Mentions> choose_empty_hosts(std::size_t program, const JobSpec& spec) const;
  spec::Distribution distribution_of(std::size_t program, const Entries& entries) const;
  std::vector<spec::Node> nodes_of(std::vector<Entries> lists) const;

  const MpirunLine* line_;
  NamedHosts hosts_;
  std::vector<Mapping> mappings_;   // By segment.
  std::optional<Dialect> implied_;  // By the options and the hostfiles.
  Dialect dialect_ = Dialect::open_mpi;
  bool is_intel_ = false;
  std::string host_name_;
  std::vector<std::size_t> counted_;                     // Those of hosts_to_count().
  std::vector<std::optional<TopologyCounts>> topology_;  // By host.
};

}  // namespace ramify::cmd::mpirun
