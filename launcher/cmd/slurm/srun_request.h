#pragma once

#include "launcher/cmd/slurm/srun_options.h"

namespace ramify::cmd::slurm {

// What stands between two colons of srun's line.
struct Component {
  JobOptions options;
  std::vector<std::string> command;
  sched::Request request;
  std::optional<std::uint32_t> group;      // The component of a heterogeneous job that it runs in.
  std::vector<std::string> slurm_options;  // What it asks for, if Slurm's own srun is to size it.
};

// These hold for all of a step's components.
inline constexpr auto shared_options = std::to_array<JobOption>(
    {"output", "error", "input", "label", "cpu-bind", "gpu-bind", "mem-bind", "distribution",
     "task-prolog", "task-epilog", "multi-prog"});

// Who has the job in which srun runs.
enum class JobOwner { nobody, ramify, slurm };

// Splits srun's line. There is always a first component, and those with groups are in their order.
std::vector<Component> read_components(Words arguments, JobOwner owner,
                                       const spec::InvocationContext& caller);

// Reads a component's request. Within a job, what its variables say gives way to what is typed.
void read_size(Component& component, JobOwner owner, const spec::InvocationContext& caller);

std::uint32_t tasks_of(const sched::Request& request);

// Refuses a later component's own choice of what holds for the whole step.
void check_shared_options(std::span<Component> components);
bool names_nodes(std::span<const Component> components);
// One request with room for them all, on shared nodes or `apart`.
Result<sched::Request> merge(std::span<const Component> components, bool apart);
// Where each component's tasks go, if they are apart.
std::vector<Layout::Block> visit_apart(std::span<const Component> components,
                                       std::span<const spec::Node> hosts);

// For components that have groups: one request, and where their tasks go among its hosts.
sched::Request join_groups(std::span<const Component> components);
std::vector<std::string> nodes_of_group(std::uint32_t group, const resources::HeldAllocation& venue,
                                        const spec::InvocationContext& caller);
// Also sets the ranks of each one's request.
std::vector<Layout::Block> visit_groups(std::span<Component> components,
                                        const resources::HeldAllocation& venue,
                                        const spec::InvocationContext& caller);

}  // namespace ramify::cmd::slurm
