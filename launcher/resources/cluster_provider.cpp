// The providers for a new job in a Ramify cluster, and for a step in one of its jobs.

#include <csignal>

#include "launcher/client/first_release.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/client/state_directory.h"
#include "launcher/resources/provider.h"

namespace ramify::resources {
namespace {

Node node_of(const proto::NodeAllocation& part, proto::NodeEndpoint endpoint) {
  endpoint.set_node(part.name());
  return {.name = part.name(),
          .slots = part.ranks(),
          .cpus = client::cpus_of(part),
          .gpus = load_ranges<Cpu>(part.resources().gpus()).size(),
          .resources = part.resources(),
          .component = part.component(),
          .endpoint = std::move(endpoint)};
}

}  // namespace

proto::StepRequest step_request_of(const Resources& wanted, const std::string& job) {
  proto::StepRequest step;
  step.set_job(job);
  step.set_program(wanted.step_name);
  step.set_overlaps(wanted.overlaps);
  step.set_dry_run(wanted.dry_run);
  step.set_spares(wanted.spares);
  step.set_inherits_nodes(wanted.inherits_nodes);
  step.set_inherits_ranks(wanted.inherits_ranks);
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
  // A step sits out any outage that its job does.
  Duration& link_timeout = held.allocation.link_timeout;
  link_timeout = std::max(link_timeout, Duration(grant.slurmd_timeout_ms()));
  for (int i = 0; i < grant.nodes_size(); ++i)
    held.allocation.nodes.push_back(node_of(grant.nodes(i), grant.endpoints(i)));
  const Counts slots = client::slots_of(grant.job());
  for (int i = 0; i < grant.job().nodes_size(); ++i)
    held.job_nodes.emplace_back(node_of(grant.job().nodes(i), grant.job_endpoints(i))).slots =
        slots[i];
  if (grant.job().id() != 0) held.allocation.variables = client::variables_of(grant.job());
  held.allocation.spawn_nodes = held.job_nodes;
  if (held.job_nodes.empty()) held.job_nodes = held.allocation.nodes;  // A system step has no job.
  return held;
}

AllocationResult acquire_from_cluster(Provider provider, const Resources& wanted,
                                      const InvocationContext& context) {
  const client::StateDirectory state(wanted.state_directory, context.environment);
  auto endpoint = state.endpoint();
  if (!endpoint) return tl::unexpected(to_result(endpoint.error()));
  const bool is_new_job = provider == Provider::cluster;
  if (is_new_job && wanted.dry_run)
    return acquire_from_inventory(endpoint->cluster(), wanted).map_error(to_result);

  // This version has been installed, but the controller or this node's daemon is still the old one.
  if (endpoint->version().empty()) std::ignore = client::rerun_with_first_release();
  std::signal(SIGPIPE, SIG_IGN);
  const std::string job = wanted.job_id.value_or(state.allocation());
  auto handle = std::make_unique<client::ClusterAllocation>(std::move(*endpoint),
                                                            !job.empty() && !wanted.job_id);
  if (wanted.is_quiet) handle->silence_notices();
  if (wanted.busy_timeout) {
    handle->set_timeout(*wanted.busy_timeout,
                        {wanted.status_if_busy, "what it needs is busy, and it was not to wait"});
  }
  if (is_new_job) {
    if (const auto started = handle->acquire_job(submission_of(wanted)); !started)
      return tl::unexpected(started.error());
  }
  return handle->acquire_step(step_request_of(wanted, job)).map([&](const proto::StepGrant& grant) {
    HeldAllocation held = allocation_of(grant);
    held.handle = std::move(handle);
    return held;
  });
}

}  // namespace ramify::resources
