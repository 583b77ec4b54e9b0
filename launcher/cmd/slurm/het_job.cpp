#include "launcher/cmd/slurm/het_job.h"

#include <set>
#include <utility>

#include "base/environment.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::string_view directive_mark = "#SBATCH";

// Returns whether the next component begins.
bool add_directive(JobOptions& options, std::string_view text, const std::string& location) {
  const auto line = shell_words(text);
  if (!line) {
    options.fail(location + line.error().message, exit_status::bad_usage);
    return false;
  }
  const Words rest = options.add_gnu_words(*line, location);
  if (rest.empty()) return false;
  const std::string word = lowercase(rest.front());
  if (rest.size() == 1 && (word == "hetjob" || word == "packjob")) return true;
  const bool has_long_dash = rest.front().starts_with("–") || rest.front().starts_with("—");
  options.fail(fmt::format("{}{} is not an option. {}", location, quote(rest.front()),
                           has_long_dash ? "Its dash is a typographic one: write --"
                                         : "A value with spaces needs quotes, and a comment '#'"),
               exit_status::bad_usage);
  return false;
}

}  // namespace

JobOptions& HetJobOptions::component(std::size_t offset) {
  if (offset >= components_.size()) components_.resize(offset + 1, JobOptions(*table_));
  return components_[offset];
}

Words HetJobOptions::add_line(Words environment, Words arguments) {
  std::size_t offset = 0;
  for (bool has_more = true; has_more; ++offset) {
    component(offset).add_variables(environment);
    arguments = component(offset).add_gnu_words(arguments);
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
      {"account",   "array",       "begin",    "chdir",     "comment",   "error",      "export",
       "hold",      "immediate",   "input",    "job-name",  "nice",      "no-requeue", "no-shell",
       "open-mode", "output",      "parsable", "priority",  "propagate", "qos",        "quiet",
       "requeue",   "reservation", "signal",   "test-only", "time",      "wait",       "wrap"});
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

void add_directives(HetJobOptions& job, std::string_view script, std::string_view name) {
  std::set<std::string_view> warned;
  const bool has_directives = script.find(directive_mark) != npos;
  std::size_t first_command = 0;
  JobOptions* options = &job.first();
  for (std::size_t number = 0; const std::string_view line : split(script, '\n')) {
    const std::string location = fmt::format("{}:{}: ", name, ++number);
    const auto skip = [&](std::string_view kind, const std::string& why) {
      if (warned.insert(kind).second) job.first().warn(location + why);
    };
    if (line.ends_with('\r') && line.starts_with(directive_mark))
      options->fail(location +
                    "it has a Windows line end (CRLF). Convert the script with dos2unix");
    if (line.starts_with(directive_mark) && first_command == 0) {
      if (add_directive(*options, line.substr(directive_mark.size()), location))
        options = &job.component(job.components().size());
    } else if (line.starts_with(directive_mark)) {
      skip("late",
           fmt::format(
               "this #SBATCH is not read, since it follows the command on line {}. Move it up",
               first_command));
    } else if (lowercase(trim(line)).starts_with("#sbatch ") && first_command == 0) {
      skip("misspelt", "this line is not read. Write #SBATCH in capitals, at the margin");
    } else if (line.starts_with("#PBS ") && !has_directives) {
      skip("pbs", "#PBS lines are not read. Write their options as #SBATCH lines");
    } else if (first_command == 0 && !trim(line).empty() && !trim(line).starts_with('#')) {
      first_command = number;
    }
  }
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
    if (const auto own = options.text("dependency");
        own && std::ranges::count(dependencies, *own) == 0)
      dependencies.push_back(*own);
  }
  spec.resources.request = join_components(std::move(requests));
  spec.resources.submission.set_dependencies(join(dependencies, ","));
  if (!dependencies.empty())
    set_slurm_variables(environment, "JOB_DEPENDENCY", join(dependencies, ","));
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
  Strings of_any;
  Strings own;
  for (const std::string_view entry : environment) {
    const std::string_view marked = variable_name(entry);
    const std::size_t mark = marked.find(spec::het_group_suffix);
    const std::string name(marked.substr(0, mark));
    if (mark == npos || name == "SLURM_JOB_ID" || name == "SLURM_JOBID") continue;
    of_any.push_back(name);
    if (marked.substr(mark + spec::het_group_suffix.size()) == std::to_string(group))
      own.push_back(name + std::string(entry.substr(marked.size())));
  }
  std::erase_if(environment, [&](std::string_view entry) {
    return std::ranges::count(of_any, variable_name(entry)) > 0;
  });
  set_variables(environment, own);
  return environment;
}

}  // namespace ramify::cmd::slurm
