#include "launcher/resources/provider.h"

#include "base/host_list.h"
#include "base/text.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/client/state_directory.h"
#include "launcher/spec/enclosing_job.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/request_fields.h"
#include "launcher/spec/spares.h"

namespace ramify::resources {
namespace {

using Request = proto::ResourceRequest;

std::string config_file_of(const Resources& wanted, const InvocationContext& context) {
  return wanted.config_file.value_or(spec::value_in(context.environment, client::config_variable));
}

// Only a new job in a cluster can be held, or wait for a time or for other jobs.
Status check_queue_options(Provider provider, const Resources& wanted) {
  const proto::Job& job = wanted.submission.job();
  const bool waits =
      job.held() || job.not_before() != 0 || !wanted.submission.dependencies().empty();
  if (!waits || provider == Provider::cluster) return {};
  if (provider == Provider::job)
    return fail("--hold and --dependency are for jobs, and this is a step");
  if (provider == Provider::host_list)
    return fail("--hold and --dependency need a cluster, and its choice of hosts");
  if (wanted.dry_run) return {};
  return fail("only a cluster's queue can hold a job, or make it wait. Start one with 'ramify up'");
}

bool uses_scheduler(const Resources& wanted) {
  return wanted.counts_cpus ? !spec::sets_only(wanted.request, {})
                            : needs_scheduler(wanted.request);
}

// Leaves the nodes no more slots than there are ranks, as evenly as their own slots allow.
void spread_slots(std::vector<Node>& nodes, std::uint64_t ranks) {
  Counts slots;
  for (const Node& node : nodes) slots.push_back(node.slots.value_or(max_ranks));
  slots =
      distribute_round_robin(static_cast<std::uint32_t>(std::min(ranks, total_of(slots))), slots);
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i].slots = slots[i];
}

// What a scheduler is to grant. The spares are then nodes like the others.
Result<Resources> including_spares(Resources wanted, std::optional<std::uint32_t> job_nodes) {
  if (wanted.spares == 0) return wanted;
  const auto request = spec::with_spares(wanted.request, spec::SpareTerms::of(wanted), job_nodes);
  if (!request) return fail(request.error());
  wanted.request = *request;
  wanted.spares = 0;
  if (wanted.submission.job().has_request()) {
    Request& of_job = *wanted.submission.mutable_job()->mutable_request();
    of_job.set_min_nodes(request->min_nodes());
    of_job.set_max_nodes(request->max_nodes());
  }
  return wanted;
}

// Takes the spares out of what a scheduler has granted, unless the provider has chosen them.
AllocationResult separate_spares(HeldAllocation held, const Resources& wanted) {
  spec::Allocation& allocation = held.allocation;
  if (allocation.spares.size() < wanted.spares) {
    if (const Status chosen = spec::set_spares_aside(allocation, wanted); !chosen)
      return tl::unexpected(to_result(chosen.error()));
    if (wanted.request.ranks() > 0) spread_slots(allocation.nodes, wanted.request.ranks());
  }
  spec::give_slots_to_spares(allocation);
  return held;
}

// Applies --spares, --nodes and --ranks-per-node to hosts that are taken as they are, with no
// scheduler.
Result<HeldAllocation> take_slots(HeldAllocation held, const Resources& wanted) {
  const Request& request = wanted.request;
  if (wanted.spares > 0) {
    const Status chosen =
        spec::check_room_for_spares(std::max(request.min_nodes(), 1U), wanted.spares,
                                    held.allocation.nodes.size())
            .and_then([&] { return spec::set_spares_aside(held.allocation, wanted); });
    if (!chosen) return fail(chosen.error());
  }
  const std::uint32_t max_nodes = std::max(request.min_nodes(), request.max_nodes());
  if (max_nodes == 0 && request.ranks_per_node() == 0) return held;
  std::vector<Node>& nodes = held.allocation.nodes;
  held.allocation.spawn_nodes = nodes;
  if (request.ranks_per_node() > 0) {
    for (Node& node : nodes) node.slots = request.ranks_per_node();
  }
  if (max_nodes == 0) return held;

  if (request.min_nodes() > nodes.size()) {
    return fail("-N asks for {}, but there {} only {}. Name more with -H or --hostfile",
                count_of(request.min_nodes(), "host"), nodes.size() == 1 ? "is" : "are",
                nodes.size());
  }
  nodes.resize(std::min<std::size_t>(nodes.size(), max_nodes));
  if (request.ranks() == 0 && request.ranks_per_node() > 0) return held;
  const std::uint64_t ranks = request.ranks() > 0 ? request.ranks() : nodes.size();
  if (ranks < nodes.size()) {
    return fail("{} cannot be spread over {}. Lower -N or raise -n", count_of(ranks, "rank"),
                count_of(nodes.size(), "host"));
  }
  spread_slots(nodes, ranks);
  return held;
}

HeldAllocation whole_of(const std::optional<spec::EnclosingJob>& job) {
  if (!job) return {};
  return {.allocation = {.nodes = job->hosts}, .job_nodes = job->hosts, .srun = job->srun};
}

Result<HeldAllocation> from_host_list(const Resources& wanted, const InvocationContext& context) {
  if (wanted.config_file || wanted.job_id || needs_scheduler(wanted.request)) {
    return fail(
        "-H and --hostfile leave the scheduler no nodes to choose. To require some of its nodes, "
        "use -w");
  }
  HeldAllocation held =
      whole_of(spec::find_enclosing_job(context.environment).value_or(std::nullopt));
  use_hosts(held, wanted.hosts, wanted.virtual_hosts);
  std::erase_if(held.allocation.nodes, [](const Node& node) { return node.slots == 0U; });
  if (held.allocation.nodes.empty()) return fail("none of the hosts has a slot");
  return take_slots(std::move(held), wanted);
}

Result<HeldAllocation> from_config_file(const Resources& wanted, const InvocationContext& context) {
  proto::ClusterConfig config;
  config.set_is_virtual(wanted.virtual_hosts);
  config.set_file(config_file_of(wanted, context));
  if (config.is_virtual() && config.file().empty()) {
    return fail("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                spec::max_virtual_hosts);
  }
  return including_spares(wanted, std::nullopt).and_then([&](const Resources& all) {
    return acquire_from_inventory(config, all);
  });
}

Result<HeldAllocation> from_this_machine(const Resources& wanted,
                                         const InvocationContext& context) {
  if (wanted.spares > 0) {
    return fail(
        "--spares: this machine is the only host. Name others with -H, or start a cluster "
        "with 'ramify up'");
  }
  if (uses_scheduler(wanted)) return acquire_from_inventory({}, wanted);
  return take_slots({.allocation = {.nodes = {{spec::usable_host_name(context.host_name)}}}},
                    wanted);
}

// A manager's list often has the domain that `hostname` leaves out.
void use_names_of_job(std::string& host_list, const spec::EnclosingJob& job) {
  if (host_list.empty()) return;
  auto names = expand_hosts(host_list);
  if (!names) return;
  const spec::HostIndex index(spec::names_of(job.hosts));
  for (std::string& name : *names) {
    if (const auto node = index.find(name)) name = job.hosts[*node].name;
  }
  host_list = fold_hosts(*names);
}

Result<HeldAllocation> from_enclosing_job(const Resources& wanted,
                                          const InvocationContext& context) {
  const auto found = spec::find_enclosing_job(context.environment);
  if (!found) return fail(found.error());
  if (!*found || !uses_scheduler(wanted)) return take_slots(whole_of(*found), wanted);

  const spec::EnclosingJob& job = **found;
  auto all = including_spares(wanted, static_cast<std::uint32_t>(job.hosts.size()));
  if (!all) return fail(all.error());
  Resources& within = *all;
  within.request.clear_partition();  // The other manager has chosen that.
  use_names_of_job(*within.request.mutable_required_hosts(), job);
  use_names_of_job(*within.request.mutable_excluded_hosts(), job);
  const auto schedule_within = [&](const spec::EnclosingJob& offered) {
    proto::ClusterConfig config;
    client::add_hosts(offered, config);
    return acquire_from_inventory(config, within);
  };
  // In PBS each rank first takes one slot, so that the ranks spread as the node file has them.
  spec::EnclosingJob by_slot = job;
  for (Node& host : by_slot.hosts) {
    if (job.threads_per_slot)
      host.cpus =
          *host.slots * std::clamp(wanted.request.cpus_per_rank(), 1U, *job.threads_per_slot);
  }
  auto held = schedule_within(by_slot);
  if (!held && job.threads_per_slot) held = schedule_within(job);
  if (held) {
    held->allocation.spawn_nodes = held->job_nodes = job.hosts;
    held->srun = job.srun;
  }
  return held;
}

AllocationResult ask(Provider provider, const Resources& wanted, const InvocationContext& context) {
  switch (provider) {
    case Provider::host_list: return from_host_list(wanted, context).map_error(to_result);
    case Provider::config_file: return from_config_file(wanted, context).map_error(to_result);
    case Provider::enclosing_job: return from_enclosing_job(wanted, context).map_error(to_result);
    case Provider::this_machine: return from_this_machine(wanted, context).map_error(to_result);
    case Provider::job: return acquire_from_cluster(provider, wanted, context);
    case Provider::cluster: break;
  }
  return including_spares(wanted, std::nullopt)
      .map_error(to_result)
      .and_then([&](const Resources& all) { return acquire_from_cluster(provider, all, context); });
}

// The launcher and its agents enforce these on any host, unless the provider has set its own.
void grant_as_requested(spec::Allocation& allocation, const Request& request, bool limits_time) {
  if (limits_time && !allocation.time_limit && request.time_limit_ms() > 0)
    allocation.time_limit = Duration(request.time_limit_ms());
  for (std::vector<Node>* nodes :
       {&allocation.nodes, &allocation.spawn_nodes, &allocation.spares}) {
    for (Node& node : *nodes) {
      proto::ResourceSet& has = node.resources;
      if (has.memory() == 0) has.set_memory(request.memory_per_node());
      if (has.gpus_per_rank() == 0) has.set_gpus_per_rank(request.gpus_per_rank());
    }
  }
}

}  // namespace

bool needs_scheduler(const Request& request) {
  return !spec::sets_only(
      request,
      {Request::kRanksFieldNumber, Request::kMinNodesFieldNumber, Request::kMaxNodesFieldNumber,
       Request::kRanksPerNodeFieldNumber, Request::kOversubscribeFieldNumber,
       Request::kCpusPerRankFieldNumber, Request::kGpusPerRankFieldNumber,
       Request::kMemoryPerNodeFieldNumber, Request::kTimeLimitMsFieldNumber});
}

Provider choose_provider(const Resources& wanted, const InvocationContext& context) {
  if (!wanted.hosts.empty()) return Provider::host_list;
  if (wanted.config_file || wanted.virtual_hosts) return Provider::config_file;
  const client::StateDirectory state(wanted.state_directory, context.environment);
  if (!wanted.job_id.value_or(state.allocation()).empty()) return Provider::job;
  // Work for a named cluster never runs elsewhere. But what a reboot has left in the default state
  // directory must not stop a plain launch.
  if (state.was_named() || state.has_controller()) return Provider::cluster;
  if (const auto job = spec::find_enclosing_job(context.environment); !job || *job)
    return Provider::enclosing_job;
  return config_file_of(wanted, context).empty() ? Provider::this_machine : Provider::config_file;
}

AllocationResult acquire(Provider provider, const Resources& wanted,
                         const InvocationContext& context) {
  if (const Status allowed = check_queue_options(provider, wanted); !allowed)
    return tl::unexpected(to_result(allowed.error()));
  AllocationResult held = ask(provider, wanted, context);
  if (!held) {
    if (wanted.spares > 0 && held.error().reason == EndReason::unsatisfiable) {
      held.error().message +=
          fmt::format("\nThat includes {}. Lower -N or --spares", count_of(wanted.spares, "spare"));
    }
    return held;
  }
  // The node daemons enforce the time limit of a new job.
  grant_as_requested(held->allocation, wanted.request, provider != Provider::cluster);
  return separate_spares(std::move(*held), wanted);
}

AllocationResult acquire_for_step(Provider provider, const spec::JobSpec& job_spec,
                                  const InvocationContext& context) {
  if (const Status usable = spec::check_spares(job_spec); !usable)
    return tl::unexpected(to_result(usable.error()));
  if (!spec::outlives_hosts(job_spec)) return acquire(provider, job_spec.resources, context);
  Resources wanted = job_spec.resources;
  wanted.submission.mutable_job()->set_outlives_nodes(true);
  AllocationResult held = acquire(provider, wanted, context);
  if (!held) return held;
  held->outlives_nodes = true;
  // No option would help a job of one node.
  if (held->job && !held->job->outlives_nodes() && held->job->nodes_size() > 1 &&
      !wanted.is_quiet) {
    print_error({fmt::format(
        "job {} still ends if it loses a node, and this step with it. Give the job --no-kill",
        client::label_of(*held->job))});
  }
  return held;
}

AllocationResult acquire_slurm_step(const std::string& srun, std::span<const spec::SrunCall> calls,
                                    const spec::JobSpec& job_spec,
                                    const InvocationContext& context) {
  HeldAllocation held;
  const Status started = spec::check_spares(job_spec).and_then(
      [&] { return held.start_proxies(srun, calls, {}, context); });
  if (!started) return tl::unexpected(to_result(started.error()));
  held.allocation.nodes = held.job_nodes;
  return separate_spares(std::move(held), job_spec.resources);
}

Status HeldAllocation::start_proxies(const std::string& path_of_srun,
                                     std::span<const spec::SrunCall> calls, Duration timeout,
                                     const InvocationContext& context) {
  proxies = std::make_unique<SlurmBootstrap>();
  for (const spec::SrunCall& call : calls) {
    if (Status added = proxies->add(path_of_srun, call, timeout, context.executable); !added)
      return added;
  }
  job_nodes = proxies->hosts();
  credential = proxies->credential();
  return {};
}

void use_hosts(HeldAllocation& held, std::vector<Node> hosts, bool are_virtual) {
  held.allocation.nodes = std::move(hosts);
  held.allocation.spawn_nodes.clear();
  held.allocation.is_virtual = are_virtual;
}

proto::Submission submission_of(const Resources& wanted) {
  proto::Submission submission = wanted.submission;
  proto::Job& job = *submission.mutable_job();
  if (!job.has_request()) *job.mutable_request() = wanted.request;
  if (job.name().empty()) job.set_name(wanted.step_name);
  return submission;
}

}  // namespace ramify::resources
