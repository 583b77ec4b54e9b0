#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/spec/hostfile.h"

namespace ramify::cmd::mpirun {

// How many of each Binding::Unit a host has, among the CPUs that ranks may use there.
using TopologyCounts = std::array<std::uint32_t, Binding::Unit_ARRAYSIZE>;

// The hosts that mpirun's line names, or else those of its job.
struct HostList {
  using Mentions = std::vector<spec::HostTable::Mention>;

  spec::HostTable table;
  Mentions shared;                           // For the programs that name no hosts.
  std::vector<std::optional<Mentions>> own;  // By segment.
  bool is_this_machine = false;              // There is no job, and the line names no hosts.
};

// Reads the line's hostfiles.
Result<HostList> read_hosts(const MpirunLine& line, std::span<const spec::Node> job_nodes,
                            const std::string& host_name);

// Counts the slots of each host as the line's dialect would, and says how ranks are dealt to them.
// It does no I/O.
class HostMap {
 public:
  // `by_name` is the dialect of the name by which the command was called.
  HostMap(const MpirunLine& line, const Mapping& mapping, const HostList& hosts, Dialect by_name);

  // Whether the slots depend on the hosts' sockets or cores.
  bool needs_topology(std::span<const spec::Program> programs) const;
  void set_topology(std::vector<TopologyCounts> topology) { topology_ = std::move(topology); }

  // Gives each program its distribution, and returns the hosts with their slots.
  std::vector<spec::Node> distribute(JobSpec& spec);
  std::vector<spec::Distribution::Entry> entries_of(const HostList::Mentions& mentions) const;

 private:
  const MpirunLine& line_;
  const Mapping& mapping_;
  const HostList& hosts_;
  std::optional<Dialect> implied_;  // By the options and the hostfiles.
  Dialect dialect_;
  std::vector<TopologyCounts> topology_;  // By host, if it is needed.
};

}  // namespace ramify::cmd::mpirun
