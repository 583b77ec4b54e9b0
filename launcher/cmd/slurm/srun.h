#pragma once

#include <sys/ioctl.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/multi_prog.h"
#include "launcher/cmd/slurm/shared_files.h"
#include "launcher/resources/provider.h"
#include "launcher/spec/placement.h"
#include "launcher/spec/slurm.h"

// The decisions of srun, as three functions that do no I/O: parse_srun() splits the command line,
// resolve_srun() turns it into a JobSpec, and complete_spec() adds what depends on the nodes that
// were granted. srun.cpp loads their inputs, acquires the nodes and launches the step.
namespace ramify::cmd::slurm {

using resources::HeldAllocation;
using resources::Provider;

// Who manages the job in which srun runs.
enum class JobOwner { nobody, ramify, slurm };

// The methods of --gpu-bind that depend on how many tasks and GPUs a node has.
struct GpuSharing {
  bool is_closest = false;
  std::uint32_t tasks_per_gpu = 0;

  void apply(std::span<const spec::Node> nodes, proto::Binding& binding) const;
};

// The part of srun's command line between two colons.
struct Component {
  JobOptions options;
  Strings command;
  std::optional<std::uint32_t> group;  // The component of a heterogeneous job that it runs in.

  // resolve_srun() fills in the rest.
  JobSettings settings;
  Request request;
  GpuSharing gpu_sharing;
  Strings slurm_options;  // For the site's srun, if that is to size the step.
};

struct SrunOptions {
  std::vector<Component> components;  // There is always one. Those with groups are in their order.
  Provider provider;
  JobOwner owner = JobOwner::nobody;
  Strings arguments;
  std::optional<std::string> job_id;  // If it is not the caller's own job.

  Component& first() { return components.front(); }
  const Component& first() const { return components.front(); }
};

// These options apply to all the components of a step.
inline constexpr auto shared_options = std::to_array<JobOption>(
    {"output", "error", "input", "label", "task-prolog", "task-epilog", "multi-prog", "survive",
     "restarts", "no-restart-on", "spares", "hang-timeout", "container-image", "container-mounts",
     "container-workdir", "container-env", "container-mount-home", "container-remap-root",
     "container-writable"});
// So do these, unless the components run in groups. A group without its own then takes the first's.
inline constexpr auto binding_options =
    std::to_array<JobOption>({"cpu-bind", "gpu-bind", "mem-bind"});

// `provider` is the one that the step would use without --jobid.
SrunOptions parse_srun(Words arguments, const Strings& environment, Provider provider);

// The two levels of --distribution.
struct TaskLayout {
  spec::Distribution among_nodes;
  proto::Binding::Order within_node = proto::Binding::BY_UNIT;
};
TaskLayout read_layout(Component& component, const Request& request);

// The questions about a site's own Slurm. Each costs a process, so few steps ask them.
struct SiteSlurm {
  std::function<spec::SlurmRelease()> release;
  std::function<std::optional<spec::TaskPlugins>()> task_plugins;
  std::function<Strings(Words environment)> options_for_all_gpus;
};

struct SrunStep {
  SrunOptions line;  // Any error or warning is in the options of its components.
  // The step runs as the first of these that can ever be satisfied. A second one lets the
  // components share nodes.
  std::vector<JobSpec> specs;
  std::vector<spec::SrunCall> slurm_calls;  // If there are any, they acquire the nodes.
  os::ProcessAttributes attributes;         // What the tasks inherit.

  std::optional<MultiProg> multi_prog;
  OpenMode open_mode = OpenMode::truncate;
};

// `site` is set if the site's srun is to size the step. The line must have no error.
SrunStep resolve_srun(SrunOptions line, const JobContext& context,
                      const std::optional<SiteSlurm>& site);

// Reads the options for binding, and sets the component's `gpu_sharing`. The sizes that they apply
// to are those of `request`.
proto::Binding read_binding(Component& component, const Request& request,
                            proto::Binding::Order order);

struct SrunLaunch {
  JobSpec spec;
  std::vector<SharedFile> files;
};

// `terminal` is the size of the caller's terminal, if task 0 is to have one.
Result<SrunLaunch> complete_spec(const SrunStep& step, JobSpec spec, const HeldAllocation& held,
                                 const JobContext& context, std::optional<winsize> terminal);
// Returns the variables that tell the tasks the size of their step.
Strings placement_variables(const SrunStep& step, const spec::Placement& placement);

}  // namespace ramify::cmd::slurm
