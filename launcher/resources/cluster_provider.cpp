#include "launcher/resources/cluster_provider.h"

#include <csignal>

#include "launcher/client/slurm_variables.h"

namespace ramify::resources {
namespace {

spec::Node node_of(const proto::NodeAllocation& part, proto::NodeEndpoint endpoint) {
  endpoint.set_node(part.name());
  return {.name = part.name(),
          .slots = part.ranks(),
          .cpus = client::cpus_of(part),
          .gpus = load_ranges<Cpu>(part.resources().gpus()).size(),
          .resources = part.resources(),
          .component = part.component(),
          .endpoint = std::move(endpoint)};
}

std::unique_ptr<client::ClusterAllocation> make_handle(proto::ControllerEndpoint endpoint,
                                                       bool is_within_job) {
  std::signal(SIGPIPE, SIG_IGN);
  return std::make_unique<client::ClusterAllocation>(std::move(endpoint), is_within_job);
}

AllocationResult take_step(std::unique_ptr<client::ClusterAllocation> handle,
                           const proto::StepRequest& step) {
  return handle->acquire_step(step).map([&](const proto::StepGrant& grant) {
    HeldAllocation held = allocation_of(grant);
    held.handle = std::move(handle);
    return held;
  });
}

}  // namespace

proto::StepRequest step_request_of(const spec::Resources& wanted, const std::string& job) {
  proto::StepRequest step;
  step.set_job(job);
  step.set_program(wanted.step_name);
  step.set_overlaps(wanted.overlaps);
  step.set_dry_run(wanted.dry_run);
  // A job that the step's own request has sized is taken whole.
  if (!job.empty() || wanted.submission.job().has_request())
    *step.mutable_request() = wanted.request;
  return step;
}

HeldAllocation allocation_of(const proto::StepGrant& grant) {
  HeldAllocation held{.allocation = {.is_virtual = grant.is_virtual()},
                      .job = grant.job(),
                      .credential = grant.credential(),
                      .job_is_virtual = grant.is_virtual()};
  for (int i = 0; i < grant.nodes_size(); ++i)
    held.allocation.nodes.push_back(node_of(grant.nodes(i), grant.endpoints(i)));
  const Counts slots = client::slots_of(grant.job());
  for (int i = 0; i < grant.job().nodes_size(); ++i)
    held.job_nodes.emplace_back(node_of(grant.job().nodes(i), grant.job_endpoints(i))).slots =
        slots[i];
  if (grant.job().id() == 0)
    held.job_nodes = held.allocation.nodes;
  else
    held.allocation.variables = client::variables_of(grant.job());
  held.allocation.spawn_nodes = held.job_nodes;
  return held;
}

AllocationResult acquire_from_cluster(proto::ControllerEndpoint endpoint, const std::string& job,
                                      const spec::Resources& wanted) {
  auto handle = make_handle(std::move(endpoint), !job.empty() && !wanted.job_id);
  if (wanted.busy_timeout) {
    handle->set_timeout(*wanted.busy_timeout,
                        {wanted.status_if_busy, "what it needs is busy, and it was not to wait"});
  }
  if (job.empty()) {
    if (const auto started = handle->acquire_job(submission_of(wanted)); !started)
      return tl::unexpected(started.error());
  }
  return take_step(std::move(handle), step_request_of(wanted, job));
}

AllocationResult acquire_every_node(const client::StateDirectory& state, const std::string& job,
                                    const std::string& step_name) {
  auto endpoint = state.endpoint();
  if (!endpoint) return tl::unexpected(to_result(endpoint.error()));
  AllocationResult held =
      take_step(make_handle(std::move(*endpoint), !state.allocation().empty()),
                step_request_of({.step_name = step_name, .overlaps = true}, job));
  if (held) {
    for (spec::Node& node : held->allocation.nodes) node.slots = 1;
  }
  return held;
}

}  // namespace ramify::resources
