#include <unistd.h>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/job_start.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/directives.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/tres.h"
#include "launcher/controller/submission.h"
#include "launcher/spec/file_pattern.h"

// sbatch and salloc.
namespace ramify::cmd::slurm {
namespace {

using proto::Submission;

// Also puts the job's variables into the caller's environment.
Submission describe_job(HetJobOptions& job, const client::StateDirectory& folder,
                        spec::InvocationContext& caller) {
  // A cluster with no file has no partitions to get wrong.
  const auto contact = folder.endpoint();
  const bool takes_any_partition = contact && contact->cluster().file().empty();
  std::vector<sched::Request> requests;
  for (JobOptions& options : job.components()) {
    refuse_other_tres(read_tres(options), options);
    spread_gpus(options, caller);
    sched::Request request = read_request(options);
    if (takes_any_partition) request.clear_partition();
    if (requests.empty()) describe_new_job(caller.environment, options, request, caller);
    if (job.components().size() > 1) {
      set_variables(caller.environment,
                    client::for_component(option_variables(options, request), requests.size()));
    }
    requests.push_back(for_job(request, options));
  }
  Submission submission = read_submission(job.first(), caller);
  *submission.mutable_job()->mutable_request() = join_components(std::move(requests));
  return submission;
}

void describe_array(JobOptions& options, Submission& submission,
                    std::vector<std::string>& environment) {
  const auto array = options.read("array", controller::parse_array, exit_status::failure);
  if (!array) return;
  submission.set_array(*options.text("array"));
  const std::vector<std::uint32_t>& indexes = array->indexes;
  const bool has_stride = submission.array().find(':') != npos && indexes.size() > 1;
  set_variables(environment, std::array{fmt::format("SLURM_ARRAY_TASK_COUNT={}", indexes.size()),
                                        fmt::format("SLURM_ARRAY_TASK_MIN={}", indexes.front()),
                                        fmt::format("SLURM_ARRAY_TASK_MAX={}", indexes.back()),
                                        fmt::format("SLURM_ARRAY_TASK_STEP={}",
                                                    has_stride ? indexes[1] - indexes[0] : 1)});
}

void name_files(JobOptions& options, Submission& submission) {
  const auto pattern = [&](JobOption option, const std::string& otherwise) {
    std::string text = options.text(option).value_or(otherwise);
    if (lowercase(text) == "none") text = "/dev/null";
    return std::erase(text, '\\') > 0 ? spec::escape_pattern(text) : text;
  };
  proto::BatchScript& script = *submission.mutable_script();
  script.set_output(pattern("output", options.has("array") ? "slurm-%A_%a.out" : "slurm-%j.out"));
  script.set_errors(pattern("error", ""));
  script.set_input(pattern("input", ""));
  script.set_appends(appends(options));
  proto::Job::Metadata& papers = *submission.mutable_job()->mutable_metadata();
  papers.set_output(script.output());
  papers.set_errors(script.errors().empty() ? script.output() : script.errors());
}

// A login shell's profile sets PATH anew, and the system's srun would run in place of ours. The
// remedy shares line 2, so that the shell's messages keep their line numbers.
void restore_path_in_login_shell(std::string& text) {
  const std::size_t end = text.find('\n');
  const auto shebang = words(std::string_view(text).substr(0, end), " \t/");
  const auto is_shell = [](std::string_view word) {
    return word == "bash" || word == "sh" || word == "zsh" || word == "ksh";
  };
  const auto is_login = [](std::string_view word) {
    return word == "--login" ||
           (word.starts_with('-') && !word.starts_with("--") && word.find('l') != npos);
  };
  const auto line = path_export_line();
  if (line && end != npos && std::ranges::any_of(shebang, is_shell) &&
      std::ranges::any_of(shebang, is_login)) {
    text.insert(end + 1, *line + "; ");
  }
}

// The highest of the tasks' statuses.
Result<int> wait_for_job(const client::StateDirectory& folder, std::uint32_t job) {
  proto::RpcRequest wait;
  proto::RpcRequest list;
  wait.mutable_wait()->add_jobs(std::to_string(job));
  *list.mutable_list_jobs() = wait.wait();
  return call_controller(folder, wait)
      .and_then([&](const proto::RpcResponse& first_failure) {
        if (first_failure.waited().result().status() != 0)
          print_error({client::describe(first_failure.waited())});
        return call_controller(folder, list);
      })
      .map([](const proto::RpcResponse& answer) {
        int highest = 0;
        for (const auto& entry : answer.listing().jobs()) {
          const proto::JobResult& ending = entry.job().result();
          const bool has_code =
              ending.is_exit_code() || ending.kind() == proto::JobResult::COMPLETED;
          highest = std::max(highest, has_code ? ending.status() : exit_status::failure);
        }
        return highest;
      });
}

bool lacks_cluster(const client::StateDirectory& folder) {
  return !folder.was_named() && !folder.has_endpoint();
}

// A command that waits for its job can have a cluster for just so long.
Result<int> run_in_own_cluster(std::string_view name, Words arguments) {
  return compat_directory().map([&](const std::filesystem::path& folder) {
    std::vector<std::string> line{"--", folder / name};
    line.insert(line.end(), arguments.begin(), arguments.end());
    return native::up_command(line);
  });
}

Result<int> submit_script(Words arguments, spec::InvocationContext caller) {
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
  for (const std::string& warning :
       add_directives(job, typed.has("wrap") ? "" : script.text(), name))
    print_error({warning});
  job.add_line(caller.environment, arguments);
  if (const auto status = job.exit_early()) return *status;
  JobOptions& options = job.first();
  const client::StateDirectory folder(std::nullopt, caller.environment);
  if (options.has("wait") && lacks_cluster(folder) && (!command.empty() || typed.has("wrap"))) {
    return run_in_own_cluster("sbatch", arguments);
  }
  caller.environment = exported(options, caller.environment, true);
  if (options.has("export"))
    set_variables(caller.environment, std::array{"SLURM_EXPORT_ENV=" + *options.text("export")});
  propagate_limits(options, caller.attributes);

  proto::RpcRequest call;
  Submission& submission = *call.mutable_submit() = describe_job(job, folder, caller);
  restore_path_in_login_shell(*script.mutable_text());
  *submission.mutable_script() = std::move(script);
  submission.set_dry_run(options.has("test-only"));
  if (!command.empty())
    submission.mutable_job()->mutable_metadata()->set_command(
        std::filesystem::path(caller.directory) / name);
  if (submission.job().name().empty() && command.empty() && !typed.has("wrap"))
    submission.mutable_job()->set_name("sbatch");
  describe_array(options, submission, caller.environment);
  name_files(options, submission);
  if (const auto status = job.exit_early()) return *status;
  finalize_submission(submission, caller, options.text("chdir"));

  const auto answer = call_controller(folder, call);
  if (!answer) return fail(answer.error());
  if (submission.dry_run()) return print_result({0, "the job could run, and was not submitted"});
  const std::string notice = fmt::format(
      "{}{}\n", options.has("parsable") ? "" : "Submitted batch job ", answer->accepted());
  if ((options.has("parsable") || !options.has("quiet")) && print(notice) != 0)
    return exit_status::failure;
  return options.has("wait") ? wait_for_job(folder, answer->accepted()) : 0;
}

Result<int> allocate(Words arguments, spec::InvocationContext caller) {
  HetJobOptions wanted(salloc_table);
  const Words rest = wanted.add_line(caller.environment, arguments);
  JobOptions& options = wanted.first();
  std::vector<std::string> command(rest.begin(), rest.end());
  if (command.empty())
    command.emplace_back(find_variable(caller.environment, "SHELL").value_or("/bin/sh"));
  const bool has_shell = !options.has("no-shell");
  if (!has_shell && !rest.empty()) options.refuse("no-shell", "it cannot be joined with a command");
  const client::StateDirectory folder(std::nullopt, caller.environment);
  if (const auto status = wanted.exit_early()) return *status;
  if (has_shell && lacks_cluster(folder)) return run_in_own_cluster("salloc", arguments);
  Submission submission = describe_job(wanted, folder, caller);
  if (submission.job().name().empty())
    submission.mutable_job()->set_name(has_shell ? "interactive" : "no-shell");
  const auto timeout = options.read(
      "immediate", [](std::string_view text) { return parse_duration(text.empty() ? "1" : text); });
  if (const auto status = wanted.exit_early()) return *status;
  if (options.has("chdir") && chdir(options.text("chdir")->c_str()) != 0)
    return fail("--chdir: cannot enter {}: {}", quote(*options.text("chdir")), errno_text());

  auto contact = folder.endpoint();
  if (!contact) return fail(contact.error());
  client::ClusterAllocation allocation(std::move(*contact), !folder.allocation().empty());
  if (timeout)
    allocation.set_timeout(*timeout,
                           {exit_status::failure, "the nodes are busy, and it was not to wait"});
  const auto job = allocation.acquire_job(submission);
  if (!job) return fail("{}", job.error().message);
  if (!options.has("quiet"))
    write_all(STDERR_FILENO, fmt::format("salloc: Granted job allocation {}\n", job->id()));
  if (!has_shell) return 0;
  set_variables(caller.environment, client::slurm_variables_of(*job));
  const StepResult verdict = run_in_job(allocation, *job, folder, command, caller);
  return verdict.reason == EndReason::not_started || verdict.reason == EndReason::signaled
             ? exit_status::failure
             : verdict.status;
}

}  // namespace

int sbatch(Words arguments, const spec::InvocationContext& caller) {
  return status_or_report(submit_script(arguments, caller));
}
int salloc(Words arguments, const spec::InvocationContext& caller) {
  return status_or_report(allocate(arguments, caller));
}

}  // namespace ramify::cmd::slurm
