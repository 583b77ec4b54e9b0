// The components of srun's line, and the groups of a heterogeneous job that they run in.

#include <set>

#include "base/environment.h"
#include "base/host_list.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/slurm/het_job.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/srun_request.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

std::vector<Words> between_colons(Words arguments) {
  std::vector<Words> pieces;
  for (;;) {
    const auto colon = std::ranges::find(arguments, ":");
    pieces.emplace_back(arguments.begin(), colon);
    if (colon == arguments.end()) return pieces;
    arguments = {colon + 1, arguments.end()};
  }
}

// A cluster of ours may run within a job of Slurm's, whose size is not that of ours.
bool sees_other_job(JobOwner owner, const spec::InvocationContext& caller) {
  return owner != JobOwner::slurm && spec::is_in_real_slurm(caller.environment);
}

// With no program of its own, each runs that of the next.
std::vector<Component> read_as_typed(std::span<const Words> pieces) {
  std::vector<Component> components(pieces.size(), {JobOptions(srun_table)});
  for (std::size_t i = pieces.size(); i-- > 0;) {
    const Words command = components[i].options.add_gnu_words(pieces[i]);
    components[i].command.assign(command.begin(), command.end());
    if (command.empty() && i + 1 < pieces.size()) components[i].command = components[i + 1].command;
  }
  return components;
}

// In a plain job, scripts number the components of a step with --het-group too.
bool has_groups(std::span<const Component> typed, JobOwner owner,
                const spec::InvocationContext& caller) {
  const bool names_groups = std::ranges::any_of(
      typed, [](const Component& each) { return each.options.has("het-group"); });
  const std::string own(find_variable(caller.environment, "SLURM_JOB_ID").value_or(""));
  if (typed.front().options.text("jobid").value_or(own) != own) return names_groups;
  if (owner == JobOwner::nobody || sees_other_job(owner, caller) ||
      !is_in_het_job(caller.environment))
    return names_groups && typed.size() == 1;
  return true;
}

JobOptions read_with_variables(Words piece, std::span<const std::string> environment) {
  JobOptions options(srun_table);
  options.add_variables(environment);
  options.add_gnu_words(piece);
  return options;
}

// Without --het-group, each piece of the line takes the group after the one before it.
std::vector<Component> assign_groups(std::span<const Words> pieces, std::span<Component> typed,
                                     const spec::InvocationContext& caller) {
  std::map<std::uint32_t, Component> by_group;
  std::uint32_t next = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    JobOptions& options = typed[i].options;
    for (const std::uint32_t group : options.read("het-group", parse_groups, exit_status::failure)
                                         .value_or(std::vector{next})) {
      if (by_group.contains(group))
        options.refuse("het-group", fmt::format("a step can use group {} only once", group));
      if (options.error()) return {typed[i]};
      JobOptions own =
          read_with_variables(pieces[i], environment_of_group(caller.environment, group));
      by_group.emplace(group, Component{std::move(own), typed[i].command, {}, group});
      next = group + 1;
    }
  }
  std::vector<Component> components;
  components.reserve(by_group.size());
  for (auto& [group, component] : by_group) components.push_back(std::move(component));
  // What holds for the whole step may have been typed for a group that does not come first.
  std::vector<JobOption> options{"jobid", "mpi", "overlap", "time", "kill-on-bad-exit", "wait"};
  std::ranges::remove_copy(shared_options, std::back_inserter(options), JobOption("distribution"));
  for (const JobOption option : options) {
    if (const auto text = typed.front().options.text(option);
        text && !components.front().options.is_explicit(option))
      components.front().options.set(option, *text);
  }
  return components;
}

}  // namespace

std::vector<Component> read_components(Words arguments, JobOwner owner,
                                       const spec::InvocationContext& caller) {
  const std::vector<Words> pieces = between_colons(arguments);
  std::vector<Component> components = read_as_typed(pieces);
  if (has_groups(components, owner, caller)) return assign_groups(pieces, components, caller);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    JobOptions& options = components[i].options =
        read_with_variables(pieces[i], caller.environment);
    if (pieces.size() > 1 || sees_other_job(owner, caller))
      options.erase_inherited({"nodes", "ntasks", "ntasks-per-node"});
    if (sees_other_job(owner, caller))
      options.erase_inherited(
          {"mem", "mem-per-cpu", "gpus", "gpus-per-node", "gpus-per-task", "job-name"});
  }
  return components;
}

sched::Request join_groups(std::span<const Component> components) {
  std::vector<sched::Request> requests;
  for (const Component& each : components)
    requests.emplace_back(each.request).set_component(*each.group);
  sched::Request joint = join_components(std::move(requests));
  if (components.size() == 1) return joint;
  // The step has one limit.
  joint.set_time_limit_ms(components.front().request.time_limit_ms());
  joint.set_cpus_per_rank(
      std::ranges::min(joint.components(), {}, &sched::Request::cpus_per_rank).cpus_per_rank());
  return joint;
}

std::vector<std::string> nodes_of_group(std::uint32_t group, const resources::HeldAllocation& venue,
                                        const spec::InvocationContext& caller) {
  const std::vector<std::string> variables =
      venue.job ? client::slurm_variables_of(*venue.job) : caller.environment;
  const std::string name = fmt::format("SLURM_JOB_NODELIST{}{}", spec::het_group_suffix, group);
  return expand_hosts(find_variable(variables, name).value_or(""))
      .value_or(std::vector<std::string>());
}

// The hosts come group after group.
std::vector<Layout::Block> visit_groups(std::span<Component> components,
                                        const resources::HeldAllocation& venue,
                                        const spec::InvocationContext& caller) {
  std::vector<Layout::Block> visits;
  auto next = venue.nodes.begin();
  for (Component& each : components) {
    const std::vector<std::string> names = nodes_of_group(*each.group, venue, caller);
    const std::set<std::string> own(names.begin(), names.end());
    const auto first = std::exchange(
        next, std::find_if(next, venue.nodes.end(),
                           [&](const spec::Node& host) { return !own.contains(host.name); }));
    const auto order =
        expand_hosts(each.request.required_hosts()).value_or(std::vector<std::string>());
    const Distribution distribution =
        each.options.read("distribution", Distribution::parse).value_or(Distribution());
    each.request.clear_ranks();
    for (Layout::Block visit :
         distribution.visits({first, next}, each.request.cpus_per_rank(), order)) {
      visit.host += static_cast<std::uint32_t>(first - venue.nodes.begin());
      each.request.set_ranks(each.request.ranks() + visit.width);
      visits.push_back(visit);
    }
  }
  return visits;
}

}  // namespace ramify::cmd::slurm
