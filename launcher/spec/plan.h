#pragma once

// The launch plan is the one message from which every agent of a world starts its ranks.

#include <initializer_list>
#include <string_view>
#include <utility>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/placement.h"
#include "pmi/world.h"

namespace ramify::spec {

using proto::LaunchPlan;
using proto::RankVariable;

// Lists the settings that Ramify supplied to a rank, so that a nested launch can drop them.
inline constexpr std::string_view defaults_variable = "RAMIFY_DEFAULTS";

std::string random_world_id();
// The world that a step starts with. Its ids are random.
pmi::World make_world(const Allocation& allocation, const Placement& placement,
                      const InvocationContext& context, const proto::UniverseSize& universe = {});

// A pure function of its arguments. The world's hosts are nodes of the allocation, in its order.
LaunchPlan make_plan(const JobSpec& spec, const Allocation& allocation, const pmi::World& world,
                     const InvocationContext& context);

// Whether the step's tree finds a new parent for the hosts below a lost one.
bool heals(const JobSpec& spec);
// The queue's number for the job, or outside a cluster the one that the launcher made up.
std::string job_id_of(const LaunchPlan& plan);

// Whether agents that the launcher itself starts need the cgroup controllers for memory and CPUs.
bool needs_controllers(const JobSpec& spec, const Allocation& allocation);

// What the plan says of one host, which is numbered as in the step.
const LaunchPlan::Host& host_in(const LaunchPlan& plan, HostId host);

// The environment that all programs of the step share.
std::vector<std::string> environment_of(const JobSpec& spec, const Allocation& allocation,
                                        const InvocationContext& context);

void add_rank_variables(
    proto::RankOptions& options,
    std::initializer_list<std::pair<const char*, RankVariable::Fact>> variables);
// Adds Slurm's variables that describe a rank's own node. A site's srun sets some of them itself.
void add_slurm_node_variables(proto::RankOptions& options, bool is_through_slurm);

LaunchPlan::ProcessAttributes encode(const os::ProcessAttributes& attributes);
os::ProcessAttributes decode(const LaunchPlan::ProcessAttributes& message);

void set_remote_shell(LaunchPlan::Tree& tree, const RemoteShell& shell, Environment environment);
// Whether the remote shell is a resource manager's. Only the job's first node can rely on that: it
// alone has the node file, and a task may not be allowed to start others.
bool starts_tasks(const LaunchPlan::Tree& tree);

}  // namespace ramify::spec
