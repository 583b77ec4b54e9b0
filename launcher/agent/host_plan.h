#pragma once

#include <optional>
#include <vector>

#include "cgroup/affinity/binding_map.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/site_slurm_environment.h"
#include "pmi/local_world.h"

namespace ramify::agent {

namespace affinity = cgroup::affinity;

// What a node daemon, a Slurm proxy or another resource manager gives a step on this host. It takes
// the place of what the launcher had on its own.
struct LocalResources {
  CpuSet cpus;                     // If empty, those that the agent was started with.
  bool has_virtual_cpus = false;   // The host plays a larger one.
  bool has_own_gpu_lists = false;  // A resource manager has set them in this process's environment.
  std::vector<std::string> variables;
  // In a step of a site's Slurm, the arguments of spec::apply_task_changes.
  std::vector<std::string> exported_digests;
  std::vector<spec::EnvironmentChanges> slurm_tasks;
  bool has_usage_file = false;    // A node daemon has given the keeper one.
  std::vector<CpuSet> rank_cpus;  // By local rank, if a farm has claimed CPUs for them.
};

// The launch plan as it applies to one host, and the decisions that follow from it. It does no I/O.
// Ranks are numbered within their world here, as in the PMI servers. Reports and output use the
// step's numbers, which differ for spawned ranks: see World::in_step.
struct HostPlan {
  HostPlan(proto::LaunchPlan plan, HostId host_in_step,
           std::optional<LocalResources> local = std::nullopt);

  std::string job_id() const;
  const std::string& host_name() const { return world.host_names[number(world.host)]; }
  const proto::RankOptions& options() const { return launch.options(); }
  // What the allocation gives the step on this host.
  const proto::LaunchPlan::Host& granted() const;
  RankSet ranks_in_step() const { return world.in_step(world.layout.ranks_on(world.host)); }
  const proto::LaunchPlan::Program& program_of(Rank rank) const {
    return launch.programs(static_cast<int>(world.program_of(rank)));
  }
  // Whether the ranks were spawned by a parent that waits for them to call MPI_Init.
  bool parent_awaits_mpi() const { return world.parent && world.parent->awaits_mpi(); }

  // Whether the ranks start only once the tree is complete. In a tree that heals, a host that the
  // launcher has not heard from may be started anew, and its ranks must not run twice.
  bool awaits_tree() const { return launch.tree().heals() || launch.reserves_master_port(); }

  bool reads_input(Rank rank) const;
  // Whether one rank of this world has the user's terminal, and whether it is this one.
  bool has_terminal() const { return options().has_terminal() && !world.parent; }
  bool has_terminal(Rank rank) const { return has_terminal() && rank == Rank{0}; }
  // Whether the rank is a shell or the like, in which the user starts programs.
  bool is_interactive(Rank rank) const;
  // The descriptors that the agent needs for its ranks and for its children in the tree.
  std::size_t descriptors_needed(std::size_t children) const;
  bool oversubscribes(std::size_t cpus) const;

  // This host's part of those `members` that share its machine. Only virtual hosts share one.
  affinity::HostSlice slice_of(const RankSet& members) const;
  // The variables as a rank will see them. The agent's own environment may be that of ssh.
  affinity::VariableLookup variables_of(Rank rank) const;
  // Returns nothing unless this host's programs choose their CPUs differently.
  std::vector<affinity::ProgramBinding> program_bindings() const;
  // This host's ranks, grouped by the GPUs that their programs' variables leave visible.
  std::vector<affinity::GpuGroup> gpu_groups() const;

  proto::LaunchPlan launch;
  HostId host;
  pmi::LocalWorld world;
  bool has_usage_file = false;
};

bool is_on_launchers_machine(const proto::LaunchPlan& plan, HostId host);
// Whether a resource manager has chosen the host's CPUs and GPUs, so that the launcher's own
// affinity and lists of GPUs do not apply there.
bool has_resources_from_manager(const proto::LaunchPlan& plan, HostId host);

}  // namespace ramify::agent
