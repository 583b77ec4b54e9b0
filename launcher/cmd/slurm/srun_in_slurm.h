#pragma once

#include "launcher/cmd/slurm/srun_request.h"
#include "launcher/cmd/slurm/tres.h"

// Within a job of a site's own Slurm, the real srun sizes the step. It gets the options that were
// typed, and the job's variables, so that it decides as it would have without Ramify.
namespace ramify::cmd::slurm {

// What that release's srun takes from its environment for each task.
TresPerTask inherited_per_task(spec::SlurmRelease release,
                               std::span<const std::string> environment);

// Moves the options for resources to `slurm_options`. The choices keep, and inherit, only what
// Ramify needs to bind the tasks. It comes before read_size. A component `is_alone` if it has a
// step of Slurm's to itself.
void leave_resources_to_slurm(Component& component, bool is_alone, const std::string& srun,
                              const spec::InvocationContext& caller);

// Cray's PMI speaks only to Slurm's own plug-in.
bool leaves_pmi_to_slurm(const JobOptions& options);

// One for each group of a heterogeneous job, or else one for the `whole` request.
std::vector<spec::SrunCall> calls_to_slurm(std::span<const Component> components,
                                           const sched::Request& whole,
                                           const spec::InvocationContext& caller);

}  // namespace ramify::cmd::slurm
