#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "base/os/spawn_batch.h"
#include "launcher/agent/pmi_host.h"
#include "launcher/container/container.h"

namespace ramify::agent {

// Starts the processes of this host's ranks, each with its binding, environment and descriptors.
class RankSpawner {
 public:
  RankSpawner(const HostPlan& plan, const Reporter& reporter, PmiHost& pmi, RankIo& io);

  // Does what all the ranks need first: it computes their bindings, writes files into the
  // step's `directory` and starts the PMIx server. `children` are the agent's, in the tree.
  Status prepare(const std::filesystem::path& directory, std::size_t children);
  const CpuSet& pinned_cpus() const { return bindings_->pinned_cpus(); }
  void use_copies(const cache::Placed& placed) { host_.copies = placed; }
  void use_container(container::Container started) { container_ = std::move(started); }
  void set_master_port(std::uint32_t port) { master_port_ = port; }

  // Reports the failure if the rank cannot be started.
  std::optional<pid_t> spawn(Rank rank, os::CgroupFds cgroup, os::SpawnBatch& batch);

 private:
  Status prepare_command(std::uint32_t program);
  std::vector<std::string> command_of(Rank rank) const;
  std::string directory_of(const proto::LaunchPlan::Program& program) const;
  std::optional<std::string> fallback_for(const proto::LaunchPlan::Program& program) const;
  void report_failure(Rank rank, os::SpawnFailure cause, const std::string& subject) const;

  const HostPlan& plan_;
  const Reporter& reporter_;
  PmiHost& pmi_;
  RankIo& io_;
  const os::ProcessAttributes attributes_;
  std::optional<RankBindings> bindings_;
  HostInfo host_;
  std::optional<container::Container> container_;
  std::uint32_t master_port_ = 0;
  std::map<std::uint32_t, std::vector<std::string>> commands_;  // By program.
};

}  // namespace ramify::agent
