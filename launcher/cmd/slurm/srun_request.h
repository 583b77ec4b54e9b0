#pragma once

#include "launcher/cmd/slurm/srun.h"

// The resources that each component of srun's command line asks for, and how they add up.
namespace ramify::cmd::slurm {

// Fills in the component's settings. Within a job, typed options override the job's variables.
void read_step_settings(Component& component, JobOwner owner, const JobContext& context);
// Fills in the component's request, from its settings and options.
void read_step_request(Component& component, JobOwner owner, const JobContext& context);

std::uint32_t nodes_of(const Request& request);
std::uint32_t tasks_of(const Request& request);

// Returns one request with room for all the components, on disjoint or on shared nodes.
Result<Request> merge(std::span<const Component> components, bool are_disjoint);

// Within a job of a site's own Slurm, the site's srun sizes the step. It gets the typed options and
// the job's variables, so that it decides as it would have without Ramify.

// Returns the CPUs and GPUs for each task that this release's srun takes from its environment.
TresPerTask inherited_per_task(spec::SlurmRelease release, Words environment);

// Moves the options for resources to `slurm_options`, before the component's request is read. The
// component keeps only what Ramify needs to bind the tasks. It `is_alone` if it has a step of
// Slurm's to itself.
void leave_resources_to_slurm(Component& component, bool is_alone, const SiteSlurm& site,
                              const JobContext& context);

// Cray's PMI speaks only to Slurm's own plug-in.
bool leaves_pmi_to_slurm(const JobOptions& options);

// Returns one call for each group of a heterogeneous job, or else one for the whole step.
Result<std::vector<spec::SrunCall>> calls_to_slurm(std::span<const Component> components,
                                                   const JobSpec& whole, const JobContext& context);

}  // namespace ramify::cmd::slurm
