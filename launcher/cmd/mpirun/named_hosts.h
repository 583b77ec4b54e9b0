#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/spec/hostfile.h"

// The hosts that mpirun's line names, or else those of its job.
namespace ramify::cmd::mpirun {

using Mention = spec::HostTable::Mention;
using Mentions = std::vector<Mention>;

// No mention here is excluded or numbered any more.
struct NamedHosts {
  spec::HostTable table;
  Mentions pool;    // What +n2 and +e choose from.
  Mentions spare;   // Of a hostfile that -H overrides. Spawns may use them.
  Mentions shared;  // For the programs that name no hosts.
  std::vector<std::optional<Mentions>> own;  // By segment.
  bool is_this_machine = false;              // There is no job, and the line names no hosts.
  // By rank, if a rankfile or a sequence file has given `shared`.
  std::vector<std::optional<Binding::CpuList>> cores_of_ranks;
};

// Reads the line's hostfiles, and its rankfile or sequence file.
Result<NamedHosts> read_hosts(const MpirunLine& line, const Mapping& mapping,
                              std::span<const spec::Node> job_nodes, const std::string& host_name);

// Removes the last `count` hosts from every list, and returns them.
Result<std::vector<spec::Node>> take_spares(NamedHosts& hosts, const Mapping& mapping,
                                            std::uint32_t count, const std::string& host_name);

}  // namespace ramify::cmd::mpirun
