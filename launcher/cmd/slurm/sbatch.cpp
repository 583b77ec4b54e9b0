// The commands sbatch and salloc.

#include <unistd.h>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/job_start.h"
#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/directives.h"
#include "launcher/cmd/slurm/pyxis.h"
#include "launcher/cmd/slurm/slurm_errors.h"
#include "launcher/container/batch_script.h"
#include "launcher/controller/submission.h"
#include "launcher/resources/provider.h"
#include "launcher/spec/file_pattern.h"
#include "launcher/spec/installation.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Submission;

// Returns the submission, and gives the caller the job's environment.
Submission describe_job(HetJobOptions& job, const client::StateDirectory& state,
                        spec::InvocationContext& caller) {
  JobContext context{caller};
  for (const JobOptions& options : job.components()) context.load_for(options, true);
  const auto endpoint = state.endpoint();
  context.takes_any_partition = endpoint && endpoint->cluster().file().empty();
  const spec::JobSpec spec = resolve_job(job, context);
  caller.environment = *spec.tasks.environment;
  return resources::submission_of(spec.resources);
}

void describe_array(JobOptions& options, Submission& submission, Strings& environment) {
  const auto array = options.read("array", controller::parse_array);
  if (!array) return;
  submission.set_array(*options.text("array"));
  const client::TaskIndexes& indexes = array->indexes;
  const bool has_stride = submission.array().find(':') != npos && indexes.size() > 1;
  set_slurm_variables(environment, "ARRAY_TASK_COUNT", indexes.size());
  set_slurm_variables(environment, "ARRAY_TASK_MIN", indexes.front());
  set_slurm_variables(environment, "ARRAY_TASK_MAX", indexes.back());
  set_slurm_variables(environment, "ARRAY_TASK_STEP", has_stride ? indexes.ranges()[0].stride : 1);
}

void name_files(JobOptions& options, Submission& submission) {
  const auto pattern = [&](JobOption option, const std::string& otherwise) {
    std::string text = options.text_or(option, otherwise);
    if (lowercase(text) == "none") text = "/dev/null";
    return std::erase(text, '\\') > 0 ? spec::escape_pattern(text) : text;
  };
  proto::BatchScript& script = *submission.mutable_script();
  script.set_output(pattern("output", options.has("array") ? "slurm-%A_%a.out" : "slurm-%j.out"));
  script.set_errors(pattern("error", ""));
  script.set_input(pattern("input", ""));
  script.set_appends(appends(options));
  proto::Job::Metadata& metadata = *submission.mutable_job()->mutable_metadata();
  metadata.set_input(script.input());
  metadata.set_output(script.output());
  metadata.set_errors(script.errors().empty() ? script.output() : script.errors());
}

// A login shell's profile sets PATH anew, and the system's srun would run in place of ours. The
// fix goes on line 2, so that the shell's messages keep their line numbers.
void restore_path_in_login_shell(std::string& text) {
  const std::size_t end = text.find('\n');
  const auto shebang = words(std::string_view(text).substr(0, end), " \t/");
  constexpr std::array<std::string_view, 4> shells{"bash", "sh", "zsh", "ksh"};
  const auto is_login = [](std::string_view word) {
    return word == "--login" ||
           (word.starts_with('-') && !word.starts_with("--") && word.find('l') != npos);
  };
  const auto line = spec::compat_directory().map(spec::path_export_line);
  const bool is_shell = std::ranges::find_first_of(shebang, shells) != shebang.end();
  if (line && end != npos && is_shell && std::ranges::any_of(shebang, is_login))
    text.insert(end + 1, *line + "; ");
}

// Returns the highest exit status among the job, or the tasks of its array.
Result<int> wait_for_job(const client::StateDirectory& state, std::uint32_t job) {
  proto::RpcRequest wait;
  wait.mutable_wait()->add_jobs(std::to_string(job));
  const auto ended = call_controller(state, wait);
  if (!ended) return fail(ended.error());
  if (ended->waited().result().status() != 0) print_error({client::describe(ended->waited())});
  int highest = 0;
  const auto listed = for_each_job_batch(state, wait.wait(), [&](const JobBatch& batch) {
    for (const auto& entry : batch.entries) {
      const proto::JobResult& result = entry.job().result();
      const bool has_code = result.is_exit_code() || result.kind() == proto::JobResult::COMPLETED;
      highest = std::max(highest, has_code ? result.status() : exit_status::failure);
    }
    return 0;
  });
  return listed.map([&](int) { return highest; });
}

bool lacks_cluster(const client::StateDirectory& state) {
  return !state.was_named() && !state.has_endpoint();
}

// Runs the command again, within a cluster that lasts as long as its job.
Result<int> run_in_own_cluster(std::string_view name, Words arguments) {
  return spec::compat_directory().map([&](const std::filesystem::path& directory) {
    Strings line{"--", directory / name};
    line.insert(line.end(), arguments.begin(), arguments.end());
    return native::up_command(line);
  });
}

void put_in_container(std::string& script, JobOptions& options, Strings& environment) {
  const auto wanted = read_container(options);
  if (!wanted) return;
  if (script.find("srun ") != npos) {
    print_error(
        {fmt::format("{} runs the script itself in the container, which has no srun. "
                     "For steps in a container, give that option to srun instead",
                     options.spelling("container-image"))});
  }
  container::redirect_script(script, *wanted, environment);
}

}  // namespace

Result<int> sbatch(Words arguments, spec::InvocationContext caller) {
  HetJobOptions line(sbatch_table);
  const Words command = line.add_line({}, arguments);
  if (const auto status = line.exit_early()) return *status;
  const JobOptions& typed = line.first();
  proto::BatchScript script;
  if (const Status taken = load_script(script, command, typed.text("wrap"), caller); !taken)
    return fail(taken.error());
  const std::string name = command.empty() ? "stdin" : command.front();
  if (!script.text().starts_with("#!")) {
    return fail(
        "{}:1: a batch script must begin with a line such as #!/bin/bash. For a program or a line "
        "of shell, use --wrap",
        name);
  }

  HetJobOptions job(sbatch_table);
  add_directives(job, typed.has("wrap") ? "" : script.text(), name,
                 typed.has("ignore-pbs") || find_variable(caller.environment, "SBATCH_IGNORE_PBS"));
  job.add_line(caller.environment, arguments);
  if (const auto status = job.exit_early()) return *status;
  JobOptions& options = job.first();
  const client::StateDirectory state(std::nullopt, caller.environment);
  if (options.has("wait") && lacks_cluster(state) && (!command.empty() || typed.has("wrap")))
    return run_in_own_cluster("sbatch", arguments);
  caller.environment = exported(options, caller.environment, true);
  if (const auto list = options.text("export"))
    set_slurm_variables(caller.environment, "EXPORT_ENV", *list);
  // Nearly every script for PBS begins by changing to this directory.
  if (script.text().find("\n#PBS") != npos)
    set_variables(caller.environment,
                  std::array{fmt::format("PBS_O_WORKDIR={}", caller.directory)});
  propagate_limits(options, caller.attributes);

  proto::RpcRequest request;
  Submission& submission = *request.mutable_submit() = describe_job(job, state, caller);
  restore_path_in_login_shell(*script.mutable_text());
  put_in_container(*script.mutable_text(), options, caller.environment);
  *submission.mutable_script() = std::move(script);
  submission.set_dry_run(options.has("test-only"));
  proto::Job& record = *submission.mutable_job();
  if (!command.empty())
    record.mutable_metadata()->set_command(std::filesystem::path(caller.directory) / name);
  set_submit_line(record, "sbatch", arguments);
  if (record.name().empty() && command.empty() && !typed.has("wrap")) record.set_name("sbatch");
  describe_array(options, submission, caller.environment);
  name_files(options, submission);
  if (const auto status = job.exit_early()) return *status;
  finalize_submission(submission, caller, options.text("chdir"));

  const auto response = call_controller(state, request);
  if (!response)
    return fail("Batch job submission failed: {}", with_slurms_phrase(response.error()).message);
  if (submission.dry_run()) return print_result({0, "the job could run, and was not submitted"});
  const std::string notice = fmt::format(
      "{}{}\n", options.has("parsable") ? "" : "Submitted batch job ", response->accepted());
  if ((options.has("parsable") || !options.has("quiet")) && print(notice) != 0)
    return exit_status::failure;
  return options.has("wait") ? wait_for_job(state, response->accepted()) : 0;
}

Result<int> salloc(Words arguments, spec::InvocationContext caller) {
  HetJobOptions wanted(salloc_table);
  const Words rest = wanted.add_line(caller.environment, arguments);
  JobOptions& options = wanted.first();
  Strings command(rest.begin(), rest.end());
  if (command.empty())
    command.emplace_back(find_variable(caller.environment, "SHELL").value_or("/bin/sh"));
  const bool has_shell = !options.has("no-shell");
  if (!has_shell && !rest.empty()) options.refuse("no-shell", "it cannot be joined with a command");
  const client::StateDirectory state(std::nullopt, caller.environment);
  if (const auto status = wanted.exit_early()) return *status;
  if (has_shell && lacks_cluster(state)) return run_in_own_cluster("salloc", arguments);
  Submission submission = describe_job(wanted, state, caller);
  set_submit_line(*submission.mutable_job(), "salloc", arguments);
  if (submission.job().name().empty())
    submission.mutable_job()->set_name(has_shell ? "interactive" : "no-shell");
  const auto parser = [](auto text) { return parse_duration(text.empty() ? "1" : text); };
  const auto timeout = options.read("immediate", parser, exit_status::bad_usage);
  if (const auto status = wanted.exit_early()) return *status;
  if (options.has("chdir") && chdir(options.text("chdir")->c_str()) != 0)
    return fail("--chdir: cannot enter {}: {}", quote(*options.text("chdir")), errno_text());

  auto endpoint = state.endpoint();
  if (!endpoint) return fail(endpoint.error());
  client::ClusterAllocation allocation(std::move(*endpoint), !state.allocation().empty());
  if (options.has("quiet")) allocation.silence_notices();
  if (timeout)
    allocation.set_timeout(*timeout,
                           {exit_status::failure, "the nodes are busy, and it was not to wait"});
  const auto job = allocation.acquire_job(submission);
  if (!job) return fail(job.error().code, "{}", job.error().message);
  if (!options.has("quiet"))
    write_all(STDERR_FILENO, fmt::format("salloc: Granted job allocation {}\n", job->id()));
  if (!has_shell) return 0;
  set_variables(caller.environment, client::slurm_variables_of(*job));
  const StepResult result = run_in_job(allocation, *job, state, command, caller);
  const bool has_no_code =
      result.reason == EndReason::not_started || result.reason == EndReason::signaled;
  return has_no_code ? exit_status::failure : result.status;
}

}  // namespace ramify::cmd::slurm
