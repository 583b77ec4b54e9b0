// Turns srun's parsed options into a JobSpec.

#include <csignal>
#include <filesystem>

#include "base/choice.h"
#include "base/environment.h"
#include "launcher/cmd/slurm/job_resolve.h"
#include "launcher/cmd/slurm/pyxis.h"
#include "launcher/cmd/slurm/srun_request.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/request_fields.h"

namespace ramify::cmd::slurm {
namespace {

std::optional<Duration> read_seconds(JobOptions& options, JobOption option) {
  const auto parser = [](auto text) { return text.empty() ? Duration() : parse_duration(text); };
  return options.read(option, parser, exit_status::bad_usage);
}

void read_multi_prog(SrunStep& step, const JobContext& context) {
  Component& first = step.line.first();
  JobOptions& options = first.options;
  const std::string& path = first.command.front();
  step.multi_prog = options.read("multi-prog", [&](std::string_view) {
    return context.files.at(path).and_then(
        [&](const std::string& text) { return MultiProg::parse(text, path); });
  });
  const std::uint32_t tasks = step.multi_prog ? step.multi_prog->task_count() : 0;
  if (tasks > 0 && !first.settings.tasks && !options.has("ntasks-per-node"))
    first.settings.tasks = JobSetting{"multi-prog", std::to_string(tasks)};
  if (!step.multi_prog || step.line.components.size() == 1) return;
  options.refuse(
      "multi-prog",
      "it cannot be joined with ':' or several groups. Put all the programs in the file");
}

spec::Resources read_resources(SrunOptions& line, const JobContext& context) {
  JobOptions& options = line.first().options;
  const std::string& program = line.first().command.front();
  spec::Resources wanted{
      .submission = read_submission(options, context),
      .counts_cpus = true,
      .job_id = line.provider == Provider::job ? line.job_id : "",
      .step_name = std::filesystem::path(program).filename(),
      .overlaps = options.has("overlap") || options.has("external-launcher") ||
                  !context.variable("RAMIFY_RANK").empty(),
      .dry_run = options.has("test-only"),
      .status_if_busy = parse_number<int>(context.variable("SLURM_EXIT_IMMEDIATE"))
                            .value_or(status::own_failure)};
  if (const auto timeout = read_seconds(options, "immediate"))
    wanted.busy_timeout = std::max<Duration>(*timeout, std::chrono::seconds(1));

  wanted.is_quiet = options.has("quiet");
  wanted.submission.mutable_job()->mutable_metadata()->set_command(program);
  set_submit_line(*wanted.submission.mutable_job(), "srun", line.arguments);
  if (line.owner == JobOwner::nobody) return wanted;
  wanted.submission.Clear();  // As in Slurm, a step ignores the options that describe a new job.
  const auto all_inherit = [&](JobOption option) {
    return std::ranges::all_of(
        line.components, [&](const Component& each) { return each.options.is_inherited(option); });
  };
  wanted.inherits_nodes = all_inherit("nodes");
  wanted.inherits_ranks = all_inherit("ntasks") && !options.has("multi-prog");
  if (options.is_explicit("job-name")) wanted.step_name = *options.text("job-name");
  return wanted;
}

void read_bcast(JobOptions& options, proto::RankOptions& ranks) {
  if (!options.has("bcast")) return;
  ranks.set_omits_libraries(!options.read("send-libs", parse_yes_or_no).value_or(true));
  ranks.set_copies_programs(true);
  if (const std::string target = options.text_or("bcast"); !target.empty()) {
    if (target.find("%N") != npos) options.refuse("bcast", "its path is the same on every node");
    proto::Copy& copy = *ranks.add_copies();
    copy.set_use(proto::Copy::TO_TARGET);
    copy.set_name(target);
  }
}

spec::Tasks read_tasks(SrunOptions& line, bool is_through_slurm, const JobContext& context) {
  JobOptions& options = line.first().options;
  constexpr std::array other_types{"none", "pmi", "pmi1", "pmi2", "openmpi", "cray_shasta"};
  const std::string mpi = options.text_or("mpi", "none");
  if (!mpi.starts_with("pmix") && std::ranges::count(other_types, std::string_view(mpi)) == 0)
    options.refuse("mpi", "there is no such type. Leave it out, since all are offered");
  if (options.has("preset") && options.text("preset") != "torch")
    options.refuse("preset", "the only one is torch");

  spec::Tasks tasks{.environment = exported(options, context.caller.environment, false),
                    .prepares_torch = options.has("preset")};
  if (line.owner != JobOwner::slurm) {
    // A typed list of GPUs overrides each node's own, even if it equals the caller's.
    for (const std::string& entry : exported(options, {}, false)) {
      if (spec::is_gpu_list(entry) && std::ranges::count(*tasks.environment, entry) > 0)
        tasks.variables.push_back(entry);
    }
  }
  if (line.owner == JobOwner::nobody) {
    start_job_environment(*tasks.environment, context);
    set_variables(*tasks.environment,
                  option_variables(options, line.first().settings, line.first().request));
  }
  tasks.options.set_searches_directory(true);
  tasks.options.mutable_tolerated_exits()->set_codes(true);
  tasks.options.mutable_tolerated_exits()->set_signals(true);
  tasks.options.mutable_universe_size()->set_rule(proto::UniverseSize::RANKS);
  tasks.options.set_withholds_pmi((options.is_explicit("mpi") && mpi == "none") ||
                                  (is_through_slurm && leaves_pmi_to_slurm(options)));
  read_bcast(options, tasks.options);
  for (const Component& each : line.components) {
    spec::Program& program = tasks.programs.emplace_back(spec::Program{.command = each.command});
    program.options.set_fallback_directory("/tmp");
    program.directory = (each.options.has("chdir") ? each.options : options).text("chdir");
    if (&each != &line.first() && each.options.is_explicit("export"))
      program.variables = exported(each.options, {}, false);
  }
  return tasks;
}

spec::Policy read_policy(JobOptions& options, const JobContext& context) {
  const int own_failure =
      parse_number<int>(context.variable("SLURM_EXIT_ERROR")).value_or(exit_status::failure);
  spec::Policy policy{.exit = {.others_run_on = options.text_or("kill-on-bad-exit", "0") == "0"},
                      .statuses = {.own_failure = own_failure,
                                   .timed_out = status::killed_by(SIGTERM),
                                   .terminated = status::killed_by(SIGKILL),
                                   .failed_exec_gives_errno = true}};
  if (const auto timeout = read_seconds(options, "wait"); timeout > Duration::zero())
    policy.exit.after_first_exit = timeout;
  return policy;
}

// As in Slurm, a job's --no-kill does not reach its steps, and a task that dies keeps its status.
void read_no_kill(std::span<const Component> components, JobSpec& spec) {
  if (std::ranges::none_of(components, asks_no_kill, &Component::options)) return;
  spec.tasks.options.set_survives(true);
  spec.policy.exit.counts_deaths = true;
}

// Each component runs on the nodes of its own group, and divides them in its own way.
void add_spec_for_groups(SrunStep& step, JobSpec spec) {
  std::vector<Request> requests;
  for (spec::Program& program : spec.tasks.programs) {
    Component& each = step.line.components[requests.size()];
    requests.emplace_back(each.request).set_component(*each.group);
    const TaskLayout layout = read_layout(each, each.request);
    program.distribution.emplace(layout.among_nodes).component = each.group;
    *program.options.mutable_binding() = read_binding(each, each.request, layout.within_node);
  }
  spec.resources.request = join_components(std::move(requests));
  // A step has one time limit.
  spec.resources.request.set_time_limit_ms(step.line.first().request.time_limit_ms());
  step.specs.push_back(std::move(spec));
}

void add_merged_spec(SrunStep& step, JobSpec spec, const Request& merged, bool are_disjoint) {
  std::vector<Component>& components = step.line.components;
  const TaskLayout layout = read_layout(step.line.first(), merged);
  spec.tasks.distribution = layout.among_nodes;
  *spec.tasks.options.mutable_binding() =
      read_binding(step.line.first(), merged, layout.within_node);
  for (std::size_t i = 0; i < components.size() && components.size() > 1; ++i) {
    spec::Program& program = spec.tasks.programs[i];
    program.ranks = tasks_of(components[i].request);
    if (!are_disjoint) continue;
    program.distribution = {.method = spec::Distribution::Method::spread,
                            .exclusive_nodes = nodes_of(components[i].request)};
    for (std::string& host : required_hosts_of(components[i].request))
      program.distribution->hosts.push_back({std::move(host)});
  }

  Request& request = spec.resources.request = merged;
  if (const auto group = components.front().group) request.set_component(*group);
  if (step.line.provider == Provider::this_machine) {
    // A script that was written for a cluster should run on a laptop, if only slowly.
    request.set_oversubscribe(true);
    request.clear_partition();
  }
  if (step.line.owner == JobOwner::nobody && spec::sets_only(request, {})) request.set_min_nodes(1);
  if (step.line.provider == Provider::cluster && request.oversubscribe())
    *spec.resources.submission.mutable_job()->mutable_request() = for_job(request);
  step.specs.push_back(std::move(spec));
}

void add_specs(SrunStep& step, JobSpec spec, bool is_through_slurm) {
  SrunOptions& line = step.line;
  if (line.first().group && line.owner == JobOwner::nobody)
    line.first().options.refuse("het-group", "it is for a step within a heterogeneous job");
  const bool has_several = line.components.size() > 1;
  if (line.first().group && has_several) return add_spec_for_groups(step, std::move(spec));
  bool names_nodes = false;
  bool gpus_differ = false;
  for (const Component& each : line.components) {
    names_nodes |= has_several && (each.options.is_explicit("nodes") ||
                                   each.options.has("nodelist") || each.request.min_nodes() > 1);
    gpus_differ |= each.request.gpus_per_rank() != line.first().request.gpus_per_rank();
  }
  const auto merged = merge(line.components, names_nodes);

  // Components that cannot share one request get a heterogeneous job.
  if ((!merged || gpus_differ) && line.provider == Provider::cluster && !spec.resources.dry_run) {
    std::vector<Request> requests;
    for (Component& each : line.components) {
      each.group = static_cast<std::uint32_t>(requests.size());
      requests.push_back(for_job(each.request));
    }
    *spec.resources.submission.mutable_job()->mutable_request() =
        join_components(std::move(requests));
    return add_spec_for_groups(step, std::move(spec));
  }
  if (!merged) return line.first().options.fail(merged.error().message);
  // Slurm gives each component its own nodes. Where there are too few, Ramify lets them share.
  if (has_several && !names_nodes && !is_through_slurm && line.provider != Provider::this_machine) {
    if (const auto disjoint = merge(line.components, true))
      add_merged_spec(step, spec, *disjoint, true);
  }
  add_merged_spec(step, std::move(spec), *merged, names_nodes);
}

}  // namespace

SrunStep resolve_srun(SrunOptions line, const JobContext& context,
                      const std::optional<SiteSlurm>& site) {
  SrunStep step{.line = std::move(line), .attributes = context.caller.attributes};
  std::vector<Component>& components = step.line.components;
  for (Component& each : components) read_step_settings(each, step.line.owner, context);
  read_multi_prog(step, context);
  for (Component& each : components) {
    site ? leave_resources_to_slurm(each, components.size() == 1 || each.group, *site, context)
         : refuse_other_tres(each.settings, each.options);
    read_step_request(each, step.line.owner, context);
  }

  JobOptions& options = components.front().options;
  JobSpec spec{.resources = read_resources(step.line, context),
               .tasks = read_tasks(step.line, site.has_value(), context),
               .io = {.verbose = options.has("verbose"), .option_names = {.copy = "--bcast"}},
               .policy = read_policy(options, context)};
  read_failure_options(options, spec);
  if (auto wanted = read_container(options))
    *spec.tasks.options.mutable_container() = std::move(*wanted);
  read_no_kill(components, spec);
  // The other tasks may wait for the failed one for ever, and the restart for them.
  if (spec.policy.restart.restarts > 0 && !spec.tasks.options.survives() &&
      !options.has("kill-on-bad-exit"))
    spec.policy.exit.others_run_on = false;
  add_specs(step, std::move(spec), site.has_value());
  if (site && !step.specs.empty()) {
    auto calls = calls_to_slurm(components, step.specs.front(), context);
    calls ? void(step.slurm_calls = std::move(*calls)) : options.fail(calls.error().message);
  }
  propagate_limits(options, step.attributes);
  if (appends(options)) step.open_mode = OpenMode::append;
  return step;
}

}  // namespace ramify::cmd::slurm
