#pragma once

#include <cstdint>
#include <span>

#include "launcher/cmd/slurm/job_request.h"
#include "launcher/spec/job_spec.h"

// Reads srun's options for the layout of tasks, and for binding them to CPUs, memory and GPUs.
namespace ramify::cmd::slurm {

// The two levels of --distribution.
struct TaskLayout {
  spec::Distribution among_nodes;
  proto::Binding::Order within_node = proto::Binding::BY_UNIT;
};
TaskLayout read_layout(JobOptions& options, const JobSettings& settings, const Request& request);

// The methods of --gpu-bind that depend on how many tasks and GPUs a node has.
struct GpuSharing {
  bool is_closest = false;
  std::uint32_t tasks_per_gpu = 0;

  void apply(std::span<const spec::Node> nodes, proto::Binding& binding) const;
};

proto::Binding read_cpu_binding(JobOptions& options, const Request& request,
                                proto::Binding::Order order);
GpuSharing read_gpu_binding(JobOptions& options, const JobSettings& settings,
                            const Request& request, proto::Binding& binding);

}  // namespace ramify::cmd::slurm
