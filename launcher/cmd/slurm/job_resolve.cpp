#include "launcher/cmd/slurm/job_resolve.h"

#include <set>
#include <utility>

#include "base/environment.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {

Words HetJobOptions::add_line(Words environment, Words arguments) {
  std::size_t offset = 0;
  for (bool has_more = true; has_more; ++offset) {
    if (offset == components_.size()) add_component();
    components_[offset].add_variables(environment);
    arguments = components_[offset].add_gnu_words(arguments);
    has_more = !arguments.empty() && arguments.front() == ":";
    if (has_more) arguments = arguments.subspan(1);
  }
  for (JobOptions& unmentioned : components().subspan(offset))
    unmentioned.add_variables(environment);
  share_options();
  return arguments;
}

void HetJobOptions::share_options() {
  constexpr auto whole_job_options = std::to_array<JobOption>(
      {"account",  "array",      "begin",     "chdir",     "comment",  "error",
       "export",   "hold",       "immediate", "input",     "job-name", "nice",
       "no-kill",  "no-requeue", "no-shell",  "open-mode", "output",   "parsable",
       "priority", "propagate",  "qos",       "quiet",     "requeue",  "reservation",
       "signal",   "test-only",  "time",      "wait",      "wrap"});
  for (JobOptions& later : components().subspan(1)) {
    for (const JobOption option : whole_job_options) {
      if (!first().has(option)) first().adopt(option, later);
    }
    for (const JobOption option : std::to_array<JobOption>({"array", "begin"})) {
      if (later.has(option) && later.text(option) != first().text(option))
        later.refuse(option, "the components start together. Give it once");
    }
  }
  for (JobOptions& later : components().subspan(1)) {
    for (const JobOption option :
         std::to_array<JobOption>({"account", "qos", "quiet", "reservation", "time"})) {
      if (!later.has(option)) later.adopt(option, first());
    }
  }
}

std::optional<int> HetJobOptions::exit_early() {
  for (JobOptions& each : components_) {
    if (const auto status = each.exit_early()) return status;
  }
  return std::nullopt;
}

JobSpec resolve_job(HetJobOptions& job, const JobContext& context) {
  JobSpec spec{.resources = {.submission = read_submission(job.first(), context)}};
  Strings& environment = spec.tasks.environment.emplace(context.caller.environment);
  start_job_environment(environment, context);
  std::vector<Request> requests;
  Strings dependencies;
  for (JobOptions& options : job.components()) {
    const JobSettings settings = read_settings(options);
    refuse_other_tres(settings, options);
    Request request = read_request(options, settings, context);
    if (context.takes_any_partition) request.clear_partition();
    const Strings variables = option_variables(options, settings, request);
    if (requests.empty()) set_variables(environment, variables);
    if (job.components().size() > 1)
      set_variables(environment, client::for_component(variables, requests.size()));
    requests.push_back(for_job(request));
    const auto own = options.text("dependency");
    if (own && std::ranges::count(dependencies, *own) == 0) dependencies.push_back(*own);
  }
  spec.resources.request = join_components(std::move(requests));
  const std::string list = join(dependencies, ",");
  spec.resources.submission.set_dependencies(list);
  if (!dependencies.empty()) set_slurm_variables(environment, "JOB_DEPENDENCY", list);
  return spec;
}

Request join_components(std::vector<Request> components) {
  if (components.size() == 1) return std::move(components.front());
  Request joint;
  joint.set_reservation(components.front().reservation());
  joint.mutable_components()->Add(components.begin(), components.end());
  return joint;
}

Strings environment_of_group(Strings environment, std::uint32_t group) {
  std::set<std::string, std::less<>> of_any;
  Strings own;
  for (const std::string_view entry : environment) {
    const std::string_view marked = variable_name(entry);
    const std::size_t mark = marked.find(spec::het_group_suffix);
    const std::string name(marked.substr(0, mark));
    if (mark == npos || name == "SLURM_JOB_ID" || name == "SLURM_JOBID") continue;
    of_any.insert(name);
    if (marked.substr(mark + spec::het_group_suffix.size()) == std::to_string(group))
      own.push_back(name + std::string(entry.substr(marked.size())));
  }
  std::erase_if(environment, [&](auto& entry) { return of_any.contains(variable_name(entry)); });
  set_variables(environment, own);
  return environment;
}

}  // namespace ramify::cmd::slurm
