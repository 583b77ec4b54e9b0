#include "launcher/resources/launch.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/transport_options.h"

namespace ramify::resources {
namespace {

// Puts a proxy on every node of Slurm's job, in a step that shares all that the job has there.
Status start_proxies_in_job(HeldAllocation& held, Duration timeout,
                            const InvocationContext& context) {
  const std::string srun = std::exchange(held.srun, "");
  spec::SrunCall call = spec::external_launcher_step(
      spec::names_of(held.job_nodes), spec::options_for_all_gpus(srun, context.environment),
      context.environment);
  call.outlives_nodes = held.outlives_nodes;
  return held.start_proxies(srun, {&call, 1}, timeout, context);
}

// It warns of a remote host outside the job, which may only be a node's name on another network.
bool lies_within_job(const HeldAllocation& held, const Placement& placement,
                     const InvocationContext& context) {
  const spec::HostIndex index(spec::names_of(held.job_nodes));
  bool is_within = true;
  std::vector<std::string> hosts = placement.hosts;
  for (const Node& spare : held.allocation.spares) hosts.push_back(spare.name);
  for (const std::string& host : hosts) {
    if (index.find(host)) continue;
    is_within = false;
    if (spec::names_this_machine(host, context.host_name)) continue;
    print_error({fmt::format(
        "{} is not a node of this job, so the step starts through ssh, outside the job's limits",
        host)});
    break;
  }
  return is_within;
}

// Spawned ranks stay within the job too, so a node that has no endpoint there is dropped.
void attach_endpoints(const HeldAllocation& held, Allocation& allocation) {
  const spec::HostIndex index(spec::names_of(held.job_nodes));
  for (std::vector<Node>* nodes :
       {&allocation.nodes, &allocation.spawn_nodes, &allocation.spares}) {
    for (Node& node : *nodes) {
      const auto found = node.endpoint ? std::nullopt : index.find(node.name);
      if (!found) continue;
      node.endpoint = held.job_nodes[*found].endpoint;
      if (node.cpus == 0) {  // The node comes from a list of names.
        node.cpus = held.job_nodes[*found].cpus;
        node.gpus = held.job_nodes[*found].gpus;
      }
      node.resources.MergeFrom(held.job_nodes[*found].resources);
    }
    std::erase_if(*nodes, [](const Node& node) { return !node.endpoint; });
  }
  allocation.credential = held.credential;
  allocation.is_virtual = held.job_is_virtual;
}

// Adds the way onto the hosts: the job's daemons or proxies if they serve all, or else a shell.
Status connect_hosts(HeldAllocation& held, Allocation& allocation, const Placement& placement,
                     Duration start_timeout, const InvocationContext& context) {
  const bool has_endpoints = held.credential || (!held.srun.empty() && !allocation.is_virtual);
  if (has_endpoints && lies_within_job(held, placement, context)) {
    Status started =
        held.srun.empty() ? Status() : start_proxies_in_job(held, start_timeout, context);
    if (!started) return started;
    // The proxies give their nodes' names, which Slurm's variables may have spelled otherwise.
    if (!held.proxies || lies_within_job(held, placement, context))
      attach_endpoints(held, allocation);
  }
  if (!allocation.credential && !allocation.is_virtual)
    spec::resolve_remote_shell(allocation, placement, context);
  return {};
}

}  // namespace

Result<int> launch(HeldAllocation& held, const JobSpec& job_spec, const Placement& placement,
                   const InvocationContext& context) {
  return prepare_launch(held, job_spec, placement, context).map([&](const Allocation& allocation) {
    return step::launch(job_spec, allocation, placement, context, held.handle.get());
  });
}

Result<Allocation> prepare_launch(HeldAllocation& held, const JobSpec& job_spec,
                                  const Placement& placement, const InvocationContext& context) {
  const auto options = spec::transport_options_of(job_spec, context.environment);
  if (!options) return fail(options.error());
  const Status usable = options->transport == spec::Transport::ofi
                            ? tree::net::check_fabric(options->fabric_settings)
                            : Status();
  if (!usable) return fail("the transport ofi: {}", usable.error().message);
  Allocation allocation = held.allocation;
  const Status ready =
      connect_hosts(held, allocation, placement, job_spec.policy.start_timeout, context);
  if (!ready) return fail(ready.error());
  return allocation;
}

Result<std::vector<std::string>> query_hosts(HeldAllocation& held, std::vector<Node> hosts,
                                             const std::string& word,
                                             const InvocationContext& context) {
  const Fd answers = make_memory_file();
  JobSpec query;
  query.tasks.programs = {{.command = {context.executable, word}, .directory = "/"}};
  query.io.style.output_fd = answers.get();
  query.policy.transport = spec::Transport::tcp;
  query.tasks.options.set_input(proto::RankOptions::NO_RANK);
  for (Node& host : hosts) host.slots = 1;
  Allocation allocation{.nodes = std::move(hosts), .is_virtual = held.allocation.is_virtual};
  const auto placement = spec::place_ranks(query, allocation);
  if (!placement) return fail(placement.error());
  const Status ready =
      connect_hosts(held, allocation, *placement, query.policy.start_timeout, context);
  if (!ready) return fail(ready.error());
  if (step::launch(query, allocation, *placement, context) != 0)
    return fail("not every host answered");

  std::vector<std::string> lines(placement->hosts.size());
  const std::string text = read_memory_file(answers);
  for (const std::string_view line : words(text, "\n")) {
    const std::size_t space = line.find(' ');
    lines.at(parse_number<std::size_t>(line.substr(0, space)).value()) = line.substr(space + 1);
  }
  return lines;
}

int print_host_reply(std::string_view line) {
  const char* rank = std::getenv("RAMIFY_RANK");
  if (!rank) return print_error({"that command is for Ramify's own use"});
  return write_all(STDOUT_FILENO, fmt::format("{} {}\n", rank, line)) == 0 ? 0
                                                                           : status::own_failure;
}

}  // namespace ramify::resources
