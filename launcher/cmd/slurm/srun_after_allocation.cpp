// The parts of srun's JobSpec that depend on the job and the nodes that were granted: the tasks'
// variables, the names of their files, and the programs of --multi-prog.

#include <unistd.h>

#include "base/environment.h"
#include "base/host_list.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/slurm/job_resolve.h"
#include "launcher/cmd/slurm/srun.h"
#include "launcher/spec/file_pattern.h"
#include "launcher/spec/interactive.h"
#include "launcher/spec/plan.h"

namespace ramify::cmd::slurm {
namespace {

constexpr const char* no_array_task = "4294967294";  // Slurm's NO_VAL.

// The tasks' variables describe only the groups that their step runs in, not the whole job.
void set_group_variables(const SrunOptions& line, spec::Tasks& tasks) {
  Strings& environment = *tasks.environment;
  Strings nodes;
  for (std::size_t i = 0; const Component& each : line.components) {
    const std::string suffix = fmt::format("{}{}", spec::het_group_suffix, *each.group);
    const auto list = find_variable(environment, "SLURM_JOB_NODELIST" + suffix);
    if (const auto own = expand_hosts(list.value_or("")))
      nodes.insert(nodes.end(), own->begin(), own->end());
    Strings& variables = tasks.programs[i++].variables;
    if (each.settings.cpus_per_task) {
      set_slurm_variables(variables, "CPUS_PER_TASK", each.request.cpus_per_rank());
    } else if (const auto cpus = find_variable(environment, "SLURM_CPUS_PER_TASK" + suffix)) {
      set_slurm_variables(variables, "CPUS_PER_TASK", *cpus);
    }
  }
  environment = environment_of_group(std::move(environment), *line.first().group);
  set_slurm_variables(environment, "JOB_NODELIST NODELIST", fold_hosts(nodes));
  set_slurm_variables(environment, "JOB_NUM_NODES", nodes.size());
}

void set_step_variables(const SrunOptions& line, const HeldAllocation& held,
                        const JobContext& context, JobSpec& spec) {
  const JobOptions& options = line.first().options;
  const JobSettings& settings = line.first().settings;
  const Request& request = line.first().group ? line.first().request : spec.resources.request;
  Strings& environment = *spec.tasks.environment;
  if (held.job && line.owner != JobOwner::slurm)
    set_variables(environment, client::slurm_variables_of(*held.job));
  if (line.first().group) set_group_variables(line, spec.tasks);

  const auto set = [&](std::string_view names, const auto& value) {
    set_slurm_variables(environment, names, value);
  };
  set("STEP_ID STEPID", held.step_id());
  set("UMASK", fmt::format("{:04o}", context.caller.attributes.umask.value_or(0)));
  set("PRIO_PROCESS", 0);
  if (options.is_explicit("job-name")) set("JOB_NAME", *options.text("job-name"));
  if (settings.cpus_per_task) set("CPUS_PER_TASK", request.cpus_per_rank());
  if (options.is_explicit("ntasks-per-node") && spec.resources.request.ranks_per_node() > 0)
    set("NTASKS_PER_NODE", spec.resources.request.ranks_per_node());
  if (settings.distribution) set("DISTRIBUTION", split(settings.distribution->text, '=').front());
  const spec::Distribution layout =
      spec.tasks.programs.front().distribution.value_or(spec.tasks.distribution);
  if (layout.method == spec::Distribution::Method::planes) set("DIST_PLANESIZE", layout.block_size);
  if (options.has("label")) set("LABELIO", 1);
  if (line.components.size() > 1 && line.owner == JobOwner::nobody)
    set("HET_SIZE", line.components.size());

  using proto::RankVariable;
  spec::add_rank_variables(spec.tasks.options, {{"SLURM_PROCID", RankVariable::RANK},
                                                {"SLURM_LOCALID", RankVariable::LOCAL_RANK},
                                                {"SLURM_GTIDS", RankVariable::LOCAL_RANKS},
                                                {"SLURM_TASK_PID", RankVariable::PID}});
  spec::add_slurm_node_variables(spec.tasks.options, held.proxies != nullptr);
}

spec::PatternFields pattern_fields(const HeldAllocation& held, Words environment,
                                   const JobContext& context) {
  const auto of_step = [&](std::string_view name, const std::string& otherwise = "") {
    return std::string(find_variable(environment, name).value_or(otherwise));
  };
  const std::string job = of_step("SLURM_JOB_ID");
  std::string name =
      held.job && !held.job->name().empty() ? held.job->name() : context.variable("SLURM_JOB_NAME");
  std::ranges::replace(name, '/', '_');
  return {{'j', job},
          {'J', fmt::format("{}.{}", job, held.step_id())},
          {'s', std::to_string(held.step_id())},
          {'A', of_step("SLURM_ARRAY_JOB_ID", job)},
          {'a', of_step("SLURM_ARRAY_TASK_ID", no_array_task)},
          {'u', context.user},
          {'x', name}};
}

// Decides where the tasks' three standard streams lead.
struct StreamRouter {
  const SrunStep& step;
  spec::PatternFields fields;
  std::uint32_t tasks;
  SrunLaunch& launch;
  proto::WrapperOptions& wrapper;
  const JobOptions& options = step.line.first().options;

  // Returns the pattern if each task has its own file. A backslash anywhere turns the fields off.
  std::optional<std::string> add_file(int stream, JobOption option, std::string text) {
    std::string pattern = std::erase(text, '\\') > 0 ? spec::escape_pattern(text)
                                                     : spec::expand_some_fields(text, fields);
    if (spec::differs_by_rank(pattern)) return pattern;
    launch.files.push_back(
        {stream, options.spelling(option), spec::expand_pattern(pattern, {}), step.open_mode});
    return std::nullopt;
  }

  void route_input() {
    proto::RankOptions& ranks = launch.spec.tasks.options;
    const std::string word = lowercase(options.text_or("input", "all"));
    ranks.set_input(word == "none" ? proto::RankOptions::NO_RANK : proto::RankOptions::ALL_RANKS);
    if (word == "all" || word == "none") return;
    if (const auto task = parse_number<std::uint32_t>(word); task && *task < tasks) {
      ranks.set_input(proto::RankOptions::ONE_RANK);
      ranks.set_input_rank(*task);
    } else if (const auto pattern = add_file(STDIN_FILENO, "input", *options.text("input"))) {
      ranks.set_input(proto::RankOptions::NO_RANK);
      wrapper.set_input(*pattern);
    }
  }

  void route_output(int stream, JobOption option) {
    const auto target = [&] {
      return stream == STDOUT_FILENO ? wrapper.mutable_output() : wrapper.mutable_errors();
    };
    const std::string word = lowercase(options.text_or(option, "all"));
    if (word == "all" || word == "-") return;
    if (const auto task = parse_number<std::uint32_t>(word); task && *task < tasks)
      return target()->set_only_rank(*task);
    const auto pattern =
        add_file(stream, option, word == "none" ? "/dev/null" : *options.text(option));
    if (!pattern) return;
    target()->set_file(*pattern);
    wrapper.set_makes_directories(true);
    wrapper.set_appends(step.open_mode == OpenMode::append);
    if (const std::optional<spec::Label>& label = launch.spec.io.style.output_label) {
      target()->set_label(label->pattern);
      target()->set_label_width(label->width);
    }
  }

  void route_all() {
    spec::OutputStyle& style = launch.spec.io.style;
    if (options.has("label")) {
      style.output_label = style.errors_label =
          spec::Label{.width = static_cast<std::uint32_t>(std::to_string(tasks - 1).size())};
      style.ends_last_line = true;
    }
    launch.spec.tasks.options.set_unbuffers(options.has("unbuffered"));
    route_input();
    route_output(STDOUT_FILENO, "output");
    route_output(STDERR_FILENO, options.has("error") ? JobOption("error") : JobOption("output"));
  }
};

std::uint32_t count_tasks(const spec::Tasks& tasks, std::span<const spec::Node> nodes) {
  std::uint32_t count = 0;
  for (const spec::Program& program : tasks.programs) count += program.ranks.value_or(0);
  if (count > 0) return count;
  for (const spec::Node& node : nodes) count += node.slots.value_or(1);
  return count;
}

Strings size_variables(bool preserves, const spec::Placement& placement) {
  Strings variables;
  const auto set = [&](std::string_view name, std::string_view job_names, const auto& value) {
    set_slurm_variables(variables, fmt::format("{} {}", name, preserves ? "" : job_names), value);
  };
  set("STEP_NODELIST", "", fold_hosts(placement.hosts));
  set("STEP_NUM_NODES", "NNODES", placement.hosts.size());
  set("STEP_NUM_TASKS", "NTASKS NPROCS", placement.layout.size());
  set("STEP_TASKS_PER_NODE", "TASKS_PER_NODE", spec::fold_counts(placement.layout.counts()));
  return variables;
}

}  // namespace

Result<SrunLaunch> complete_spec(const SrunStep& step, JobSpec spec, const HeldAllocation& held,
                                 const JobContext& context, std::optional<winsize> terminal) {
  const JobOptions& options = step.line.first().options;
  const std::vector<spec::Node>& nodes = held.allocation.nodes;
  SrunLaunch launch{std::move(spec)};
  spec::Tasks& tasks = launch.spec.tasks;
  const std::uint32_t task_count = count_tasks(tasks, nodes);
  set_step_variables(step.line, held, context, launch.spec);
  tasks.placement_variables = std::bind_front(size_variables, options.has("preserve-env"));
  // A restart reads the request as the fewest nodes with which to go on, and the user gave none.
  if (spec::Resources& wanted = launch.spec.resources; wanted.inherits_nodes) {
    wanted.request.set_min_nodes(static_cast<std::uint32_t>(nodes.size()));
    wanted.request.set_max_nodes(wanted.request.min_nodes());
  }

  if (tasks.options.has_binding())
    step.line.first().gpu_sharing.apply(nodes, *tasks.options.mutable_binding());
  for (std::size_t i = 0; spec::Program & program : tasks.programs) {
    const GpuSharing& sharing = step.line.components[i++].gpu_sharing;
    if (!program.options.has_binding()) continue;
    std::vector<spec::Node> own = nodes;
    const auto group = program.distribution->component;
    std::erase_if(own, [&](const spec::Node& node) { return node.component != group; });
    sharing.apply(own, *program.options.mutable_binding());
  }
  if (step.multi_prog) {
    auto programs = step.multi_prog->programs(task_count, tasks.programs.front());
    if (!programs) return fail(programs.error());
    tasks.programs = std::move(*programs);
  }

  proto::WrapperOptions wrapper;
  launch.spec.io.style.separates_lines = false;
  if (terminal) {
    tasks.options.mutable_terminal()->set_rows(terminal->ws_row > 0 ? terminal->ws_row : 24);
    tasks.options.mutable_terminal()->set_columns(terminal->ws_col > 0 ? terminal->ws_col : 80);
    // The other tasks' shells have no input, and exit. A program would wait for them in MPI_Init.
    const auto is_shell = [](const spec::Program& any) {
      return spec::is_interactive_shell(any.command);
    };
    if (task_count > 1 && std::ranges::all_of(tasks.programs, is_shell))
      tasks.options.set_withholds_pmi(true);
  } else {
    const spec::PatternFields fields = pattern_fields(held, *tasks.environment, context);
    StreamRouter{step, fields, task_count, launch, wrapper}.route_all();
  }
  wrapper.set_prolog(options.text_or("task-prolog"));
  wrapper.set_epilog(options.text_or("task-epilog"));
  if (wrapper.ByteSizeLong() == 0) return launch;
  wrapper.set_failed_exec_gives_errno(true);
  for (spec::Program& program : tasks.programs) *program.options.mutable_wrapper() = wrapper;
  return launch;
}

Strings placement_variables(const SrunStep& step, const spec::Placement& placement) {
  return size_variables(step.line.first().options.has("preserve-env"), placement);
}

}  // namespace ramify::cmd::slurm
