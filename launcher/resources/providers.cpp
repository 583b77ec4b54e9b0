#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/text.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/host_names.h"
#include "sched/checker.h"
#include "sched/pass.h"

// Gets a step its hosts, from whichever provider there is.
namespace ramify::resources {
namespace {

StepResult as_refusal(const Error& error) { return {status::own_failure, error.message}; }

sched::Request request_for_job(const AllocationRequest& request) {
  return request.job_is_sized ? request.submission.job().request() : request.step;
}

std::string job_named_by(const AllocationRequest& request,
                         const client::StateDirectory& directory) {
  return request.job_id.value_or(directory.allocation());
}

proto::Job make_up_job(const sched::Inventory& inventory, const sched::ResolvedRequest& demand,
                       const sched::Placement& placement, const AllocationRequest& request) {
  proto::Job job = request.submission.job();
  job.set_id(getpid());
  job.set_submitter(spec::current_user_name());
  job.set_partition(demand.partition->name);
  *job.mutable_request() = demand.request;
  for (const auto& [node, ranks, resources] : placement) {
    proto::NodeAllocation& part = *job.add_nodes();
    part.set_name(inventory[node].name);
    part.set_ranks(ranks);
    store_ranges(CpuSet({0, resources.cores * inventory[node].threads}),
                 *part.mutable_resources()->mutable_cpus());
  }
  return job;
}

// With no controller, every node that is in service counts as idle.
Result<HeldAllocation> choose_among(const sched::Inventory& inventory, sched::Request wanted,
                                    const AllocationRequest& request,
                                    const proto::ClusterConfig& setup) {
  sched::normalize_request(inventory, wanted);
  const auto demand = sched::resolve_request(inventory, wanted);
  if (!demand) return fail(demand.error());
  const sched::NodeSet in_service = inventory.in_service();
  const sched::SchedulerInput idle{.inventory = inventory,
                                   .now = client::wall_clock(),
                                   .unavailable = inventory.all() - in_service,
                                   .queue = {{.resolved = &*demand}}};
  const sched::Decision outcome = sched::schedule(idle, sched::PassMode::with_reasons).front();
  if (outcome.reason != sched::Reason::none) {
    return fail("this needs nodes that {} has out of service: {}", setup.file(),
                inventory.fold(demand->eligible - in_service));
  }
  const Status sound =
      sched::check_placement(inventory, wanted, outcome.placement, [&](sched::NodeId node) {
        return in_service.contains(node) ? std::optional(inventory[node].total) : std::nullopt;
      });
  if (!sound) return fail(sound.error());
  if (setup.is_virtual() && outcome.placement.size() > spec::max_virtual_hosts) {
    return fail("--virtual-hosts: one machine plays at most {} hosts", spec::max_virtual_hosts);
  }

  HeldAllocation allocation{.is_virtual = setup.is_virtual(),
                            .job = make_up_job(inventory, *demand, outcome.placement, request),
                            .gpus_per_host = outcome.placement.front().resources.gpus,
                            .gpus_per_rank = wanted.gpus_per_rank(),
                            .time_limit = demand->time_limit,
                            .memory_limit = wanted.memory_per_node()};
  for (const auto& [id, ranks, resources] : outcome.placement) {
    const sched::Node& node = inventory[id];
    allocation.nodes.push_back({node.name, ranks, node.address, resources.cores * node.threads});
    const std::uint32_t cpus = node.total.cores * node.threads;
    allocation.universe.push_back({node.name, std::max(cpus, ranks), node.address, cpus});
    if (wanted.memory_per_cpu() > 0)
      allocation.memory_limit = std::max(allocation.memory_limit, resources.memory);
  }
  return allocation;
}

AllocationResult choose_from(const proto::ClusterConfig& setup, const AllocationRequest& request) {
  const proto::Job& job = request.submission.job();
  if (!request.dry_run &&
      (job.held() || !request.submission.dependencies().empty() || job.not_before() != 0)) {
    return tl::unexpected(as_refusal(
        {"only a cluster's queue can hold a job, or make it wait. Start one with 'ramify up'"}));
  }
  const sched::Request& wanted =
      request.step.ByteSizeLong() > 0 ? request.step : request.submission.job().request();
  return client::load_inventory(setup)
      .and_then([&](const sched::Inventory& inventory) {
        return choose_among(inventory, wanted, request, setup);
      })
      .map_error(as_refusal);
}

AllocationResult take_step(HeldAllocation allocation, const proto::StepRequest& step) {
  return allocation.handle->acquire_step(step).map([&](const proto::StepGrant& grant) {
    for (const proto::NodeAllocation& part : grant.nodes())
      allocation.nodes.push_back({.name = part.name(),
                                  .slots = part.ranks(),
                                  .cpus = client::cpus_of(part),
                                  .gpus_per_rank = part.resources().gpus_per_rank()});
    allocation.is_virtual = grant.is_virtual();
    const Counts slots = client::slots_of(grant.job());
    for (std::size_t i = 0; const proto::NodeAllocation& part : grant.job().nodes())
      allocation.universe.push_back(
          {.name = part.name(), .slots = slots[i++], .cpus = client::cpus_of(part)});
    allocation.job_endpoints.assign(grant.job_endpoints().begin(), grant.job_endpoints().end());
    allocation.job = grant.job();
    allocation.step = grant.credential().step();
    allocation.gpus_per_host = load_ranges<Cpu>(grant.nodes(0).resources().gpus()).size();
    allocation.gpus_per_rank =
        std::ranges::min(allocation.nodes, {}, &spec::Node::gpus_per_rank).gpus_per_rank;
    allocation.credential = grant.credential();
    return std::move(allocation);
  });
}

AllocationResult ask_controller(const AllocationRequest& request, proto::ControllerEndpoint contact,
                                const std::string& job) {
  std::signal(SIGPIPE, SIG_IGN);
  HeldAllocation allocation{.handle = std::make_unique<client::ClusterAllocation>(
                                std::move(contact), !job.empty() && !request.job_id)};
  if (request.busy_timeout) {
    allocation.handle->set_timeout(
        *request.busy_timeout,
        {request.status_if_busy, "what it needs is busy, and it was not to wait"});
  }
  proto::StepRequest step;
  step.set_job(job);
  step.set_program(request.program);
  step.set_overlaps(request.overlaps);
  step.set_dry_run(request.dry_run);
  if (!job.empty() || request.job_is_sized) *step.mutable_request() = request.step;
  if (job.empty()) {
    proto::Submission submission = request.submission;
    *submission.mutable_job()->mutable_request() = request_for_job(request);
    if (const auto started = allocation.handle->acquire_job(submission); !started)
      return tl::unexpected(started.error());
  } else if (request.step.time_limit_ms() > 0) {
    allocation.time_limit = Duration(request.step.time_limit_ms());
  }

  return take_step(std::move(allocation), step);
}

// A manager's list often has the domain that `hostname` leaves out.
void use_jobs_names(std::string& host_list, const spec::EnclosingJob& enclosing) {
  if (host_list.empty()) return;
  auto names = expand_hosts(host_list);
  if (!names) return;
  std::vector<std::string> nodes;
  std::ranges::transform(enclosing.hosts, std::back_inserter(nodes), &spec::Node::name);
  const spec::HostIndex index(nodes);
  for (std::string& name : *names) {
    if (const auto node = index.find(name)) name = nodes[*node];
  }
  host_list = fold_hosts(*names);
}

AllocationResult use_surroundings(const AllocationRequest& request,
                                  const spec::EnclosingJob& enclosing) {
  if (request.step.ByteSizeLong() == 0)
    return HeldAllocation{.nodes = enclosing.hosts, .srun = enclosing.srun};
  AllocationRequest within = request;
  within.step.clear_partition();  // That was settled with the other manager.
  use_jobs_names(*within.step.mutable_required_hosts(), enclosing);
  use_jobs_names(*within.step.mutable_excluded_hosts(), enclosing);
  const auto choose = [&](const spec::EnclosingJob& offered) {
    proto::ClusterConfig setup;
    client::add_hosts(offered, setup);
    return choose_from(setup, within);
  };
  AllocationResult found =
      choose(spec::with_a_slot_for_each_rank(enclosing, request.step.cpus_per_rank()));
  if (!found && enclosing.threads_per_slot) found = choose(enclosing);
  return std::move(found).map([&](HeldAllocation allocation) {
    allocation.srun = enclosing.srun;
    allocation.universe = enclosing.hosts;
    return allocation;
  });
}

}  // namespace

Provider choose_provider(const AllocationRequest& request, const spec::InvocationContext& caller) {
  if (request.config || request.use_virtual_hosts) return Provider::config_file;
  const client::StateDirectory directory(request.state, caller.environment);
  if (!job_named_by(request, directory).empty()) return Provider::job;
  // What a reboot has left in the user's own folder must not stop a plain launch.
  if (request.state || directory.has_controller() ||
      (directory.was_named() && directory.has_endpoint()))
    return Provider::cluster;
  if (const auto enclosing = spec::find_enclosing_job(caller.environment); !enclosing || *enclosing)
    return Provider::enclosing_job;
  return find_variable(caller.environment, client::config_variable).value_or("").empty()
             ? Provider::this_machine
             : Provider::default_config;
}

AllocationResult acquire(const AllocationRequest& request, const spec::InvocationContext& caller) {
  const Provider provider = choose_provider(request, caller);
  if (provider == Provider::job || provider == Provider::cluster) {
    const client::StateDirectory directory(request.state, caller.environment);
    return directory.endpoint()
        .map_error(as_refusal)
        .and_then([&](proto::ControllerEndpoint contact) {
          return request.dry_run && provider == Provider::cluster
                     ? choose_from(contact.cluster(), request)
                     : ask_controller(request, std::move(contact),
                                      job_named_by(request, directory));
        });
  }
  if (provider == Provider::enclosing_job) {
    return spec::find_enclosing_job(caller.environment)
        .map_error(as_refusal)
        .and_then([&](const auto& enclosing) { return use_surroundings(request, *enclosing); });
  }
  proto::ClusterConfig setup;
  setup.set_is_virtual(request.use_virtual_hosts);
  setup.set_file(request.config.value_or(
      std::string(find_variable(caller.environment, client::config_variable).value_or(""))));
  if (setup.is_virtual() && setup.file().empty()) {
    return tl::unexpected(as_refusal(
        {fmt::format("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                     spec::max_virtual_hosts)}));
  }
  return choose_from(setup, request);
}

AllocationResult acquire_every_node(const client::StateDirectory& directory, const std::string& job,
                                    const std::string& program) {
  std::signal(SIGPIPE, SIG_IGN);
  proto::StepRequest step;
  step.set_job(job);
  step.set_program(program);
  step.set_overlaps(true);
  return directory.endpoint()
      .map_error(as_refusal)
      .and_then([&](proto::ControllerEndpoint contact) {
        return take_step({.handle = std::make_unique<client::ClusterAllocation>(
                              std::move(contact), !directory.allocation().empty())},
                         step);
      });
}

AllocationResult acquire_slurm_step(const std::string& srun, std::span<const spec::SrunCall> calls,
                                    const spec::InvocationContext& caller) {
  return SlurmBootstrap::start(srun, calls, std::nullopt, caller)
      .map_error(as_refusal)
      .map([&](std::unique_ptr<SlurmBootstrap> porters) {
        HeldAllocation allocation{.nodes = porters->hosts(),
                                  .step = porters->credential().step(),
                                  .gpus_per_host = porters->most_gpus_on_a_node(),
                                  .credential = porters->credential()};
        allocation.proxies = std::move(porters);
        return allocation;
      });
}

}  // namespace ramify::resources
