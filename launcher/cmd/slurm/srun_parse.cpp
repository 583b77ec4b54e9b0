// Splits srun's command line into components, and finds the job and the groups that they run in.

#include "base/environment.h"
#include "launcher/cmd/slurm/job_resolve.h"
#include "launcher/cmd/slurm/srun.h"
#include "launcher/spec/enclosing_job.h"
#include "sched/components.h"

namespace ramify::cmd::slurm {
namespace {

// A piece with no program of its own runs that of the next piece.
std::vector<Component> read_as_typed(std::span<const Words> pieces) {
  std::vector<Component> components(pieces.size(), {JobOptions(srun_table)});
  for (std::size_t i = pieces.size(); i-- > 0;) {
    const Words command = components[i].options.add_gnu_words(pieces[i]);
    components[i].command.assign(command.begin(), command.end());
    if (command.empty() && i + 1 < pieces.size()) components[i].command = components[i + 1].command;
  }
  return components;
}

// Scripts also number the components of a step with --het-group in a job that has no groups.
bool has_groups(std::span<const Component> typed, bool is_in_own_job, Words environment) {
  const bool names_groups = std::ranges::any_of(
      typed, [](const Component& each) { return each.options.has("het-group"); });
  const std::string own(find_variable(environment, "SLURM_JOB_ID").value_or(""));
  if (typed.front().options.text_or("jobid", own) != own) return names_groups;
  const auto first_group =
      find_variable(environment, fmt::format("SLURM_JOB_ID{}0", spec::het_group_suffix));
  return (is_in_own_job && first_group) || (names_groups && typed.size() == 1);
}

JobOptions read_with_variables(Words piece, Words environment) {
  JobOptions options(srun_table);
  options.add_variables(environment);
  options.add_gnu_words(piece);
  return options;
}

std::vector<std::uint32_t> read_groups(JobOptions& options, std::uint32_t by_default) {
  const auto parser = [](auto text) { return parse_ranges(text, sched::max_components); };
  const auto ranges = options.read("het-group", parser);
  if (!ranges) return {by_default};
  std::vector<std::uint32_t> groups;
  for (const Range range : *ranges) {
    for (std::uint32_t group = range.first; group < range.end; ++group) groups.push_back(group);
  }
  return groups;
}

// Without --het-group, each piece of the line takes the group after that of the previous piece.
std::vector<Component> assign_groups(std::span<const Words> pieces, std::span<Component> typed,
                                     const Strings& environment) {
  std::vector<Component> components;
  std::uint32_t next = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    JobOptions& options = typed[i].options;
    for (const std::uint32_t group : read_groups(options, next)) {
      if (std::ranges::count(components, std::optional(group), &Component::group) > 0)
        options.refuse("het-group", fmt::format("a step can use group {} only once", group));
      if (options.error()) return {typed[i]};
      JobOptions own = read_with_variables(pieces[i], environment_of_group(environment, group));
      components.push_back({std::move(own), typed[i].command, group});
      next = group + 1;
    }
  }
  std::ranges::sort(components, {}, &Component::group);
  // The options for the whole step may have been typed for a group that is not the lowest.
  std::vector<JobOption> options{"jobid", "mpi", "overlap", "time", "kill-on-bad-exit", "wait"};
  options.insert(options.end(), shared_options.begin(), shared_options.end());
  for (const JobOption option : options)
    components.front().options.adopt(option, typed.front().options);
  return components;
}

void check_shared_options(std::span<Component> components) {
  for (Component& later : components.subspan(1)) {
    const auto check = [&](JobOption option) {
      if (later.options.is_explicit(option) &&
          later.options.text(option) != components.front().options.text(option))
        later.options.refuse(option,
                             "the components of a step share it. Put it before the first program");
    };
    std::ranges::for_each(shared_options, check);
    if (!later.group) {
      check("distribution");
      std::ranges::for_each(binding_options, check);
    }
    for (const JobOption option : binding_options) {
      if (components.front().options.is_explicit(option))
        later.options.adopt(option, components.front().options);
    }
  }
}

void choose_job(SrunOptions& line, Words environment) {
  JobOptions& options = line.first().options;
  const std::string own(find_variable(environment, "SLURM_JOB_ID").value_or(""));
  line.job_id = options.text("jobid");
  // A script enters the job of 'salloc --no-shell' by setting SLURM_JOB_ID alone.
  if (!line.job_id && line.provider == Provider::cluster && !own.empty() &&
      find_variable(environment, "SLURM_JOB_NODELIST").value_or("").empty())
    line.job_id = own;
  if (!line.job_id) return;
  if (line.job_id != own) options.erase_inherited({"nodes", "ntasks", "ntasks-per-node"});
  if (line.owner == JobOwner::slurm) return line.job_id.reset();  // The site's srun gets --jobid.
  line.owner = JobOwner::ramify;
  line.provider = Provider::job;
}

}  // namespace

SrunOptions parse_srun(Words arguments, const Strings& environment, Provider provider) {
  const std::vector<Words> pieces = between_colons(arguments);
  SrunOptions line{.components = read_as_typed(pieces),
                   .provider = provider,
                   .arguments = {arguments.begin(), arguments.end()}};
  const bool is_in_slurm = spec::is_in_real_slurm(environment);
  if (provider == Provider::job) line.owner = JobOwner::ramify;
  if (provider == Provider::enclosing_job && is_in_slurm) line.owner = JobOwner::slurm;
  // A Ramify cluster can run within a job of Slurm's. That job's variables then do not describe
  // ours.
  const bool sees_outer_job = is_in_slurm && line.owner != JobOwner::slurm;

  if (has_groups(line.components, line.owner != JobOwner::nobody && !sees_outer_job, environment)) {
    line.components = assign_groups(pieces, line.components, environment);
  } else {
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      JobOptions& options = line.components[i].options;
      options = read_with_variables(pieces[i], environment);
      if (pieces.size() > 1 || sees_outer_job)
        options.erase_inherited({"nodes", "ntasks", "ntasks-per-node"});
      if (sees_outer_job)
        options.erase_inherited({"mem", "mem-per-cpu", "mem-per-gpu", "gpus", "gpus-per-node",
                                 "gpus-per-task", "tres-bind", "job-name"});
    }
  }
  if (Component& last = line.components.back(); last.command.empty())
    last.options.fail("no program was named. Try 'srun -n 2 hostname', or --help");
  check_shared_options(line.components);
  choose_job(line, environment);
  return line;
}

}  // namespace ramify::cmd::slurm
