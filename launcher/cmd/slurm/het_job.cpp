#include "launcher/cmd/slurm/het_job.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/spec/slurm.h"
#include "sched/components.h"

namespace ramify::cmd::slurm {

JobOptions& HetJobOptions::component(std::size_t offset) {
  if (offset >= components_.size()) components_.resize(offset + 1, JobOptions(*table_));
  return components_[offset];
}

Words HetJobOptions::add_line(std::span<const std::string> environment, Words arguments) {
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
  const auto copy_missing = [](std::span<const JobOption> names, const JobOptions& from,
                               JobOptions& to) {
    for (const JobOption name : names) {
      if (from.has(name) && !to.has(name)) to.set(name, *from.text(name), from.spelling(name));
    }
  };
  for (JobOptions& later : components().subspan(1)) {
    copy_missing(whole_job_options, later, first());
    for (const JobOption name : std::initializer_list<JobOption>{"array", "begin"}) {
      if (later.has(name) && later.text(name) != first().text(name))
        later.refuse(name, "the components start together. Give it once");
    }
    if (const auto more = later.text("dependency"); more && more != first().text("dependency")) {
      const auto before = first().text("dependency");
      first().set("dependency", before ? fmt::format("{},{}", *before, *more) : *more,
                  later.spelling("dependency"));
    }
  }
  for (JobOptions& later : components().subspan(1))
    copy_missing(std::to_array<JobOption>({"account", "qos", "quiet", "reservation", "time"}),
                 first(), later);
}

std::optional<int> HetJobOptions::exit_early() const {
  for (const JobOptions& each : components_) {
    if (const auto status = each.exit_early()) return status;
  }
  return std::nullopt;
}

proto::ResourceRequest join_components(std::vector<proto::ResourceRequest> components) {
  if (components.size() == 1) return std::move(components.front());
  proto::ResourceRequest joint;
  joint.set_reservation(components.front().reservation());
  joint.mutable_components()->Add(components.begin(), components.end());
  return joint;
}

Result<std::vector<std::uint32_t>> parse_groups(std::string_view text) {
  std::vector<std::uint32_t> groups;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_number<std::uint32_t>(ends.front());
    const auto last = parse_number<std::uint32_t>(ends.back());
    if (!first || last < first || *last >= sched::max_components || ends.size() > 2) {
      return fail("{} is not a list such as 0,2-3, of numbers below {}", quote(text),
                  sched::max_components);
    }
    for (std::uint32_t group = *first; group <= *last; ++group) groups.push_back(group);
  }
  return groups;
}

bool is_in_het_job(std::span<const std::string> environment) {
  return find_variable(environment, fmt::format("SLURM_JOB_ID{}0", spec::het_group_suffix))
      .has_value();
}

std::vector<std::string> environment_of_group(std::vector<std::string> environment,
                                              std::uint32_t group) {
  std::vector<std::string> of_any;
  std::vector<std::string> own;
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
