#include <unistd.h>

#include "launcher/cli/cluster_command.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/job_start.h"
#include "launcher/cluster/slurm_variables.h"
#include "launcher/cluster/submission.h"
#include "launcher/compat/commands.h"
#include "launcher/compat/directives.h"
#include "launcher/compat/slurm_job.h"
#include "launcher/compat/tables.h"
#include "launcher/compat/tres.h"
#include "launcher/step/file_pattern.h"
#include "launcher/step/variables.h"

// sbatch and salloc.
namespace ramify::compat {
namespace {

using cluster::wire::Submission;

// Also puts the job's variables into the caller's environment.
Submission describe_job(JobChoices& job, const cluster::StateFolder& folder, Caller& caller) {
  // A cluster with no file has no partitions to get wrong.
  const auto contact = folder.contact();
  const bool takes_any_partition = contact && contact->setup().config().empty();
  std::vector<sched::Request> requests;
  for (Choices& choices : job.components()) {
    refuse_other_tres(read_tres(choices), choices);
    spread_gpus(choices, caller);
    sched::Request request = read_request(choices);
    if (takes_any_partition) request.clear_partition();
    if (requests.empty()) describe_new_job(caller.environment, choices, request, caller);
    if (job.components().size() > 1) {
      set_variables(
          caller.environment,
          cluster::for_component(variables_of_choices(choices, request), requests.size()));
    }
    requests.push_back(for_job(request, choices));
  }
  Submission submission = read_submission(job.first(), caller);
  *submission.mutable_job()->mutable_request() = join_components(std::move(requests));
  return submission;
}

void describe_array(Choices& choices, Submission& submission,
                    std::vector<std::string>& environment) {
  const auto array = choices.read("array", cluster::parse_array, exit_status::failure);
  if (!array) return;
  submission.set_array(*choices.text("array"));
  const std::vector<std::uint32_t>& indexes = array->indexes;
  const bool has_stride = submission.array().find(':') != npos && indexes.size() > 1;
  set_variables(environment, std::array{fmt::format("SLURM_ARRAY_TASK_COUNT={}", indexes.size()),
                                        fmt::format("SLURM_ARRAY_TASK_MIN={}", indexes.front()),
                                        fmt::format("SLURM_ARRAY_TASK_MAX={}", indexes.back()),
                                        fmt::format("SLURM_ARRAY_TASK_STEP={}",
                                                    has_stride ? indexes[1] - indexes[0] : 1)});
}

void name_files(Choices& choices, Submission& submission) {
  const auto pattern = [&](std::string_view option, const std::string& otherwise) {
    std::string text = choices.text(option).value_or(otherwise);
    if (lowercase(text) == "none") text = "/dev/null";
    return std::erase(text, '\\') > 0 ? as_pattern(text) : text;
  };
  cluster::wire::Script& script = *submission.mutable_script();
  script.set_output(pattern("output", choices.has("array") ? "slurm-%A_%a.out" : "slurm-%j.out"));
  script.set_errors(pattern("error", ""));
  script.set_input(pattern("input", ""));
  script.set_appends(appends(choices));
  cluster::wire::Job::Papers& papers = *submission.mutable_job()->mutable_papers();
  papers.set_output(script.output());
  papers.set_errors(script.errors().empty() ? script.output() : script.errors());
}

// A login shell's profile sets PATH anew, and the system's srun would run in place of ours. The
// remedy shares line 2, so that the shell's messages keep their line numbers.
void survive_login(std::string& text) {
  const std::size_t end = text.find('\n');
  const auto shebang = words(std::string_view(text).substr(0, end), " \t/");
  const auto is_shell = [](std::string_view word) {
    return word == "bash" || word == "sh" || word == "zsh" || word == "ksh";
  };
  const auto is_login = [](std::string_view word) {
    return word == "--login" ||
           (word.starts_with('-') && !word.starts_with("--") && word.find('l') != npos);
  };
  const auto line = line_for_path();
  if (line && end != npos && std::ranges::any_of(shebang, is_shell) &&
      std::ranges::any_of(shebang, is_login)) {
    text.insert(end + 1, *line + "; ");
  }
}

// The highest of the tasks' statuses.
Result<int> wait_for_job(const cluster::StateFolder& folder, std::uint32_t job) {
  cluster::wire::Call wait;
  cluster::wire::Call list;
  wait.mutable_wait()->add_jobs(std::to_string(job));
  *list.mutable_list_jobs() = wait.wait();
  return ask_cluster(folder, wait)
      .and_then([&](const cluster::wire::Answer& first_failure) {
        if (first_failure.waited().status() != 0) complain({first_failure.waited().why()});
        return ask_cluster(folder, list);
      })
      .map([](const cluster::wire::Answer& answer) {
        int highest = 0;
        for (const auto& entry : answer.listing().jobs()) {
          const cluster::wire::Ending& ending = entry.job().ending();
          const bool has_code =
              ending.is_scripts_exit() || ending.kind() == cluster::wire::Ending::COMPLETED;
          highest = std::max(highest, has_code ? ending.status() : exit_status::failure);
        }
        return highest;
      });
}

bool lacks_cluster(const cluster::StateFolder& folder) {
  return !folder.was_named() && !folder.has_contact();
}

// A command that waits for its job can have a cluster for just so long.
Result<int> run_in_own_cluster(std::string_view name, Words arguments) {
  return stand_ins_folder().map([&](const std::filesystem::path& folder) {
    std::vector<std::string> line{"--", folder / name};
    line.insert(line.end(), arguments.begin(), arguments.end());
    return up_command(line);
  });
}

Result<int> submit_script(Words arguments, Caller caller) {
  JobChoices line(sbatch_table());
  const Words command = line.add_line({}, arguments);
  if (const auto status = line.settle()) return *status;
  const Choices& typed = line.first();
  cluster::wire::Script script;
  if (const Status taken = take_script(script, command, typed.text("wrap"), caller); !taken)
    return fail(taken.error());
  const std::string name = command.empty() ? "stdin" : command.front();
  if (!script.text().starts_with("#!")) {
    return fail(
        "{}:1: a batch script must begin with a line such as #!/bin/bash. For a program or a line "
        "of shell, use --wrap",
        name);
  }

  JobChoices job(sbatch_table());
  for (const std::string& warning :
       add_directives(job, typed.has("wrap") ? "" : script.text(), name))
    complain({warning});
  job.add_line(caller.environment, arguments);
  if (const auto status = job.settle()) return *status;
  Choices& choices = job.first();
  const cluster::StateFolder folder(std::nullopt, caller.environment);
  if (choices.has("wait") && lacks_cluster(folder) && (!command.empty() || typed.has("wrap"))) {
    return run_in_own_cluster("sbatch", arguments);
  }
  caller.environment = exported(choices, caller.environment, true);
  if (choices.has("export"))
    set_variables(caller.environment, std::array{"SLURM_EXPORT_ENV=" + *choices.text("export")});
  propagate_limits(choices, caller.heritage);

  cluster::wire::Call call;
  Submission& submission = *call.mutable_submit() = describe_job(job, folder, caller);
  survive_login(*script.mutable_text());
  *submission.mutable_script() = std::move(script);
  submission.set_is_trial(choices.has("test-only"));
  if (!command.empty())
    submission.mutable_job()->mutable_papers()->set_command(
        std::filesystem::path(caller.directory) / name);
  if (submission.job().name().empty() && command.empty() && !typed.has("wrap"))
    submission.mutable_job()->set_name("sbatch");
  describe_array(choices, submission, caller.environment);
  name_files(choices, submission);
  if (const auto status = job.settle()) return *status;
  seal_batch_job(submission, caller, choices.text("chdir"));

  const auto answer = ask_cluster(folder, call);
  if (!answer) return fail(answer.error());
  if (submission.is_trial()) return conclude({0, "the job could run, and was not submitted"});
  const std::string news = fmt::format(
      "{}{}\n", choices.has("parsable") ? "" : "Submitted batch job ", answer->accepted());
  if ((choices.has("parsable") || !choices.has("quiet")) && print(news) != 0)
    return exit_status::failure;
  return choices.has("wait") ? wait_for_job(folder, answer->accepted()) : 0;
}

Result<int> allocate(Words arguments, Caller caller) {
  JobChoices wanted(salloc_table());
  const Words rest = wanted.add_line(caller.environment, arguments);
  Choices& choices = wanted.first();
  std::vector<std::string> command(rest.begin(), rest.end());
  if (command.empty())
    command.emplace_back(find_variable(caller.environment, "SHELL").value_or("/bin/sh"));
  const bool has_shell = !choices.has("no-shell");
  if (!has_shell && !rest.empty()) choices.refuse("no-shell", "it cannot be joined with a command");
  const cluster::StateFolder folder(std::nullopt, caller.environment);
  if (const auto status = wanted.settle()) return *status;
  if (has_shell && lacks_cluster(folder)) return run_in_own_cluster("salloc", arguments);
  Submission submission = describe_job(wanted, folder, caller);
  if (submission.job().name().empty())
    submission.mutable_job()->set_name(has_shell ? "interactive" : "no-shell");
  const auto patience = choices.read(
      "immediate", [](std::string_view text) { return parse_duration(text.empty() ? "1" : text); });
  if (const auto status = wanted.settle()) return *status;
  if (choices.has("chdir") && chdir(choices.text("chdir")->c_str()) != 0)
    return fail("--chdir: cannot enter {}: {}", quote(*choices.text("chdir")), errno_text());

  auto contact = folder.contact();
  if (!contact) return fail(contact.error());
  cluster::Allocation allocation(std::move(*contact), !folder.allocation().empty());
  if (patience)
    allocation.wait_at_most(*patience,
                            {exit_status::failure, "the nodes are busy, and it was not to wait"});
  const auto job = allocation.take_job(submission);
  if (!job) return fail("{}", job.error().message);
  if (!choices.has("quiet"))
    write_all(STDERR_FILENO, fmt::format("salloc: Granted job allocation {}\n", job->id()));
  if (!has_shell) return 0;
  set_variables(caller.environment, cluster::slurm_variables_of(*job));
  const Verdict verdict = run_in_job(allocation, *job, folder, command, caller);
  return verdict.start_error != 0 || verdict.is_interruption ? exit_status::failure
                                                             : verdict.status;
}

}  // namespace

int sbatch(Words arguments, const Caller& caller) {
  return status_or_give_up(submit_script(arguments, caller));
}
int salloc(Words arguments, const Caller& caller) {
  return status_or_give_up(allocate(arguments, caller));
}

}  // namespace ramify::compat
